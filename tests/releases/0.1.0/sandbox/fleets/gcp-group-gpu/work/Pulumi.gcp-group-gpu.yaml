encryptionsalt: v1:lSK9g7B5OyY=:v1:KPJbx11Wyhmo7/SC:My3kv8W/SYZpTUIr7EC2fGsdkqZt2Q==
