encryptionsalt: v1:YmOyCFVprzw=:v1:Zl55p7Vvyd2cQhPv:spxKSJPKqL7atFBq819oorDFaNPVrg==
