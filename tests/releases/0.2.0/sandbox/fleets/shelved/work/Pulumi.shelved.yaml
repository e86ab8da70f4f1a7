encryptionsalt: v1:tm3xb+mx+GA=:v1:Gq2lGfpJeoAbad19:ZpUprYSM1TaVWJie2H/lEAhE61MhMA==
