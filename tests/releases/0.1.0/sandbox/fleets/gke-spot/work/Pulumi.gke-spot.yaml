encryptionsalt: v1:yKGkjL84LQg=:v1:vp3TDtkOKJHgsmh9:e3f3jG7F54dODCvGmEQkhH5X0Oit2Q==
