encryptionsalt: v1:wa99Il12dEs=:v1:HGtUtNy2Po2UwIxT:r+DRcjGXrHf2/ibvGikaKZudg4F9Aw==
