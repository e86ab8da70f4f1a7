encryptionsalt: v1:xBg3lwojTF4=:v1:AoTC8PMqCB0JO201:/51sPPJxAcVVxTg9PMceGqjCuL/ETw==
