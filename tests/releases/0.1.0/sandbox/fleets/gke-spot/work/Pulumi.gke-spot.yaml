encryptionsalt: v1:ULvocJGihjQ=:v1:OGTOYsxXC5YF3OPS:n+sgo1NnGCNrJ2OqCdjzfcKvd47hsg==
