encryptionsalt: v1:CXEclhfIGmo=:v1:1wAdWGzu8COMMFzx:nvb4OfVZKbC+2BQxZtGMBa3jC6JNHg==
