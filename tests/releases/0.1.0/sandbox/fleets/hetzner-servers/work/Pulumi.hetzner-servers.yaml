encryptionsalt: v1:cuG60JbnsyQ=:v1:2GKc4Mpap1w92BS+:61CVnaF9LrL1SPUBqE9okQh8ilZUdg==
