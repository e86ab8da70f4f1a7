encryptionsalt: v1:YUZmeofSGF4=:v1:CmyVZOKxchMRWqeJ:JBEaiQ3Pn53KJZbQ26T2xsGjTxMZSQ==
