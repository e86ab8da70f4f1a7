encryptionsalt: v1:i8VoX+Dfm4k=:v1:/g50XRKfze/UtieZ:/Xg9ckEeUfX2H+LJxXL6f2R2SRmrQg==
