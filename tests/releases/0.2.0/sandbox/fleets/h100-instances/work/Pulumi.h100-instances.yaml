encryptionsalt: v1:wzgU9kmMiSk=:v1:gktd6WRHUgZQ0Hh2:84osw7LL25EPh/8GUexyQzwm7RN+tw==
