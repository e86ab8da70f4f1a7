encryptionsalt: v1:/Ll9JrA6gNE=:v1:TGtScqkGJsvBNLcq:T2QNLRUQPEWpdiIuPvLbFEVcqXhZog==
