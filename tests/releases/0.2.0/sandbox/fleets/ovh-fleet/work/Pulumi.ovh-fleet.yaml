encryptionsalt: v1:/hzvs2yoCLY=:v1:T8+4w21Y30Q3u2UF:ULX6hTGGNIxtzs+zVS1v2hctMAjX3Q==
