encryptionsalt: v1:hto8aexkEjE=:v1:tImiSls9pZDZyrr2:g18hlg+IcC/WgI0rGfpq3bzoKPAAXA==
