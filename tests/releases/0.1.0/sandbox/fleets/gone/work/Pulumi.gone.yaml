encryptionsalt: v1:NNgW63ThPoE=:v1:kq3gkA1g5V4cPQCR:+PssJBvbPClgT2TNMoQOoEAVMmXNcQ==
