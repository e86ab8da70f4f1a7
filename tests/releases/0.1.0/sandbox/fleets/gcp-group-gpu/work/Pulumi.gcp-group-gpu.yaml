encryptionsalt: v1:XOCSpnISduI=:v1:5fQ5soQFEAXURf92:MfJgbE6QPiBnL4mKnxizibkdhQnJnQ==
