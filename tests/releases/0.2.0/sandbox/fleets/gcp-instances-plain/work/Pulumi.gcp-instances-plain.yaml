encryptionsalt: v1:8xWV+QOlK90=:v1:M80jasMbI3oX4wxa:LpOonHRPGqwI/Z+0noUDT1WSwG28jA==
