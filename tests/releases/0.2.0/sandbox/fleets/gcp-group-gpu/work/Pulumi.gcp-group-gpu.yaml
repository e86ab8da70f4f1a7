encryptionsalt: v1:16vS/TYGsYU=:v1:z3ASSWcBU85acwwn:ONEQJV5sHx4UtRXh80hFojVcJNNx0Q==
