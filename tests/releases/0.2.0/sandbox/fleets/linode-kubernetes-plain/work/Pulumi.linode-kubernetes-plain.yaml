encryptionsalt: v1:f8ZGnSI1NeE=:v1:LwJQ2oGQxeJcaNJz:o6qFBXqI/Tft1uSUfRR+yt9KD64fOw==
