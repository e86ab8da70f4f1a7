encryptionsalt: v1:oRtqWLO76II=:v1:LwKjZbiX//ReSaB/:GaV1x4EE+D5wy88iJ7jmt3wowxnxtw==
