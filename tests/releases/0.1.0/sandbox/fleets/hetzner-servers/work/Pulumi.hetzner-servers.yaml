encryptionsalt: v1:lGURN1mmjC0=:v1:G9wU4faJRNzKLy02:mlO9yuEMA3ulkKQS6Z3wNiRvM8UpFw==
