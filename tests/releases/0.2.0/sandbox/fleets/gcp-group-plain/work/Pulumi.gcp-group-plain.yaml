encryptionsalt: v1:+6ZJUTywMC4=:v1:f5gHc+Vi43xUhx4b:uevb62/sTKSvrSErJY3Bfia/mNzoIg==
