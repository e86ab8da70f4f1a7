encryptionsalt: v1:1NLMAN8qKvg=:v1:DIbNnYo9h33jGhrF:6est1TDcrKbV+B9dz/k7oSRkHUTxkA==
