encryptionsalt: v1:gdLUwuQ3JhA=:v1:VCEV+7x8z7u3bYrg:vMVpH6DmO6FQAV6zTsnLK2iMhvCQ7g==
