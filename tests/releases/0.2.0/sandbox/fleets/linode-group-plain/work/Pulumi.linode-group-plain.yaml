encryptionsalt: v1:O4adRjWxtxU=:v1:YY4gfUQ8MLsxk6fD:6YC6isjMkEJo3JHhGyk4bieFpgSGrw==
