encryptionsalt: v1:gRPG20CWTqg=:v1:tHVz6xTSY7f57MMr:WTytQN3f9Rj4K+7sytb+PegM+rDBRw==
