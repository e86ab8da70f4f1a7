encryptionsalt: v1:L9Kty5lVwl0=:v1:xDe82ol6I+SXuIUa:WgVXUIhN4BSM96m9xqW0pq6jxSojlg==
