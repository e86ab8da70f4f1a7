encryptionsalt: v1:64KlHnccAbI=:v1:PvArFQrmfDjecKhq:+b60j7p5bflu2p15xD6koxqxONi8cw==
