encryptionsalt: v1:7ZyavSWhivo=:v1:3g3ajPEyqABhsOvp:VK7iD8aPeVKmj46r6WgjL+/BeZsbQg==
