encryptionsalt: v1:syJfSPBUeaA=:v1:96avynj4qQJys8Ax:JSEp42DngfzkGFl3otkTV7Z9A1Vypw==
