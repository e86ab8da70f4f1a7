encryptionsalt: v1:vEREcIqxSqk=:v1:8smVHtYuL6jytzoQ:bdPbKNGwiuDj7EPLIZ2uupXNh9yJHw==
