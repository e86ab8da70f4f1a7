encryptionsalt: v1:k5IV5osSEK4=:v1:9rdY7BgNwblrEPRo:4dzJoc3IPXi51JFWFkon6b4gR3T/Dw==
