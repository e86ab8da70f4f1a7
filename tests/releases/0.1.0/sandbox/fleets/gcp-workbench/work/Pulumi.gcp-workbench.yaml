encryptionsalt: v1:G1i70vicJX4=:v1:YuWMl9Aq6y8L05EL:dhjh6ruhplfAmJO/5pI2Al98sel7nw==
