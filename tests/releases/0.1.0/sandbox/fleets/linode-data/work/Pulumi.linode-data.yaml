encryptionsalt: v1:h9KeGYPNOEk=:v1:9aIHMuuR+LGCp5q5:KgCDXINcXRYw3LbM1nd+cpbsEwCw4g==
