encryptionsalt: v1:JrQnLEDrvO0=:v1:Bdb1rYu5qEtEtQxs:1ctHUQDFYO9/9+DsAhJ/MCzkGGKLag==
