encryptionsalt: v1:PE8HQX89cho=:v1:tcvikKjzPxUXLRg4:bM/9/1S4cU/dLaf6Xm1SRDZOAoYdhw==
