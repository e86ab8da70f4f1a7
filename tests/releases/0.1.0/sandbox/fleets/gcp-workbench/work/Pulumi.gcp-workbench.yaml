encryptionsalt: v1:hr7hnRMDj1Q=:v1:NGGz1NmVEJOqQrAF:NtWDihkZ9jLKyVAxpe5dJ2Mht0psTA==
