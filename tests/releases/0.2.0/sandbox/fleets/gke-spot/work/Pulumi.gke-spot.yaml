encryptionsalt: v1:CGUiQtwH2JI=:v1:72/JUUW82Ny8B200:HDEOoKhBIf5rUcb7aUo+TaGGH/8e2Q==
