encryptionsalt: v1:1mcGR2kKn8Y=:v1:46byhEgFxgqv2+9c:eaJlFoTvMNz7uZUGkM/D+OXLaUqTlA==
