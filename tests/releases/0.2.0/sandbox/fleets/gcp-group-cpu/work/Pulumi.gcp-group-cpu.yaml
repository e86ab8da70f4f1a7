encryptionsalt: v1:r8lxNjG16Bg=:v1:O2SKTRxHBgE3UaWh:y7ctsA5lPK+9P/XpN48rKoLyJw2mUA==
