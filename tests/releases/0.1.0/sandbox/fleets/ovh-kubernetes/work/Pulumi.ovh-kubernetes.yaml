encryptionsalt: v1:YlroBPWCPTU=:v1:5OrdUuJSDyfKY7Or:LN/MPRwZXJQ/Oijl9qT9P5qxmXLI5Q==
