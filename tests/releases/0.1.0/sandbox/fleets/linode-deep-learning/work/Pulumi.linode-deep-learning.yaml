encryptionsalt: v1:9RpwOicq94E=:v1:rBt11LLQ2zH75qm3:O0Ts14JZlN58Z6Oo8Ocfrdp9Sc/Oow==
