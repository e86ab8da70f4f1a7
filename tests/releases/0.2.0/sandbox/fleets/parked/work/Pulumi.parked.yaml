encryptionsalt: v1:wbIts9PWeLs=:v1:oF+K/TcANRw7c0TF:NsrygXKPhAd7Veag2ZdpVvRw9iPn+Q==
