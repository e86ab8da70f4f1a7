encryptionsalt: v1:Hkd903iikWE=:v1:JWDIV1VBOsemb9CP:t840feBcoeI76nAe0BS4JBuL12CaLg==
