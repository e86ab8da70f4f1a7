encryptionsalt: v1:vv4rYFSIoKg=:v1:kZcrtrlFZHH7jDb/:98u0juIUroqqjI0V/l1EAFN+VmObnw==
