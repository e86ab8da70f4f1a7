encryptionsalt: v1:tSkcHzrB/PA=:v1:JrWaVJ/xYfZcsG1i:mTmzWFHtqqNMxltGmYB5l1H3OtU+jg==
