encryptionsalt: v1:oBPS1kUD4qg=:v1:5UwarwiM7k5XmlXj:+nMB+t4dAakmEYuRxxo0VVFhlWNLvQ==
