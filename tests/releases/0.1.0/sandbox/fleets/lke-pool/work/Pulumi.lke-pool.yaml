encryptionsalt: v1:dXaKOiNLV44=:v1:Q6Lk+4sKnINOs7PL:0i36nMVxi7by/GnM1G3W7D9i5pN9Rg==
