encryptionsalt: v1:LHRAdYRgUTw=:v1:C1dQybctqWLiki7X:Lq5DKFDQMaeCiNj3cafrO0phsGBWDg==
