encryptionsalt: v1:zhESnIyAfGw=:v1:HK4md5PI2G4FkzzF:SzplZNJang6fY4oRpOleYBOS6EAHKg==
