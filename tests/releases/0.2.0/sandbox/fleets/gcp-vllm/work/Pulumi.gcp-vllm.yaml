encryptionsalt: v1:5Vjf/YKIGfQ=:v1:GVGEvvMeFjA9GEnP:990G4Y64e/2hS9m1UyDIBFZd6EiuPg==
