encryptionsalt: v1:3QrXxAueVf4=:v1:UO/fj0lMomFxTIz9:CwozwJkzOUlslIe9WKc0+82MdVu/fQ==
