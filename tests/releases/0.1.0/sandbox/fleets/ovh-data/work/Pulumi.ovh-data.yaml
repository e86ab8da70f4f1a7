encryptionsalt: v1:UnA/D5pFbyg=:v1:/D983tU3Vp2CvlY7:MQiXeswzuWTxEMt7ZZwcX/LFXoDYLQ==
