encryptionsalt: v1:0UxgmwFyPNo=:v1:D2a7FqGU4QXRpPO4:2L50j+5VNK0m5sHkksDSTdksvNRQ+A==
