encryptionsalt: v1:W4a+WjV9cIY=:v1:pqySOL99p+zvXMzz:fmDaAa5oQhudKzSbvAtXQIEDp+QF9Q==
