encryptionsalt: v1:Qs4B0N7JL2c=:v1:a7vuXWaWE81+9DRg:krVbXpo8KzeARX89mzM+R8DxMtmSCQ==
