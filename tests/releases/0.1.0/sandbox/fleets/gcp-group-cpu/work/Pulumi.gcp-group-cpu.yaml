encryptionsalt: v1:9Gf0I8XoOLI=:v1:kj+SdC53pPiGhMvn:ZuS3Xy5q4NOPkAN1DYtV59ce1N9n/w==
