encryptionsalt: v1:NF0vfrM8YSg=:v1:3q3r1GZ1AJqC4/yg:zBBSlpXiUOPYqr46xbe6MVBx4mEIpg==
