encryptionsalt: v1:gHdGZQl6NF8=:v1:BSYOA50v0MDBGmKu:3N/lrTorIlL8e1wgRyYvsC9gN1Z6tg==
