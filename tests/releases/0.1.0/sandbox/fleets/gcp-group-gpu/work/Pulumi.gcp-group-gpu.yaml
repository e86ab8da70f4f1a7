encryptionsalt: v1:104mtx3B8VM=:v1:Y1u0tzsKzFOtfwt+:ySGpwNx+qBDcXJ9mIjBUzvi22Txu5A==
