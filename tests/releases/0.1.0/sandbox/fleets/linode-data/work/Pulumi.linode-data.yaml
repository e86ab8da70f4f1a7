encryptionsalt: v1:kDkh3mPQMG8=:v1:hSckHUU+YAuLHkZf:Bkc9Z0XoT319IgLl5UOHQFHZBu7sBg==
