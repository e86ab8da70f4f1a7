encryptionsalt: v1:5PAgFOLygwU=:v1:UW8uQj0Xe/G8AhkR:eus8/b4qYOWAN7dsVbEQwsLEuDEMQQ==
