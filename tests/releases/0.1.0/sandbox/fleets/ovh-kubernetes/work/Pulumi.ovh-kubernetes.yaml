encryptionsalt: v1:aXmkcdCytEg=:v1:hTZOThZo/pSBLgln:ljLWxPgG8YkZJq7umdPlADHDUWhKdw==
