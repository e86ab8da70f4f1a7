encryptionsalt: v1:EMJjOI2kw8k=:v1:D9REgovy6hqlZW+I:w0YKdyytzdf63IJhbVzyZL6pNGy2Vw==
