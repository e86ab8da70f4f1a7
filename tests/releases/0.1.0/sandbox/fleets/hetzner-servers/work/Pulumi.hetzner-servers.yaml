encryptionsalt: v1:N4SfrjkOywU=:v1:VdG2w5V8Agr2qMcB:wq7Xh2IFj8JQMjzrKsbvynWQi0YQiA==
