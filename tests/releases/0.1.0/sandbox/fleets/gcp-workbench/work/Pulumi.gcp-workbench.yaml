encryptionsalt: v1:HXwAbGe+hjA=:v1:GhsXw+NNEfWiFvwp:38aNA9Xt6QcNfjXW1SXzHtkiEwDHiQ==
