encryptionsalt: v1:ymvJxRsr6wg=:v1:ZFE7XDPexlSR2taX:x20BfpgtffK3WHNJIYZ8hL4oTOSFJg==
