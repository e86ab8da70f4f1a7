encryptionsalt: v1:1mb/f8LGwLY=:v1:RLOhxzOZhThJYFSJ:2NmRVXETcy1zaRqL6AHRSPKIYpbNqg==
