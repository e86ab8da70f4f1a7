encryptionsalt: v1:3pj+a374NZk=:v1:TjobWhLRiInMNQR9:0iGk2rmvvZFIlsHwWTey+LXMJCNrxA==
