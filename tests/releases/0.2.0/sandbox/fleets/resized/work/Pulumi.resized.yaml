encryptionsalt: v1:iWgU3xggO6M=:v1:zk67nKFVcbgEwzeV:OSabw44hvzbNxlAJJv+h+axpdW22JA==
