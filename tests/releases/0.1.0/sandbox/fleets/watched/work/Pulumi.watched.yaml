encryptionsalt: v1:og9LQnqhSL8=:v1:AZJp6ymUAtofY9Rw:0GMKtqvGLg0RjbXM9wBxlAQS+1zW/w==
