encryptionsalt: v1:Y/SEuYhrdX4=:v1:B4h0u1Iaccoam/F+:MrYf4uoxVJdgDk7zXbOciC1QAWWXig==
