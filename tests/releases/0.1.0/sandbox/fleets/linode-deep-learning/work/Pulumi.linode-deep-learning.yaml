encryptionsalt: v1:q2xQpk6Fvyw=:v1:P5njaCCrCSfByN/F:U+1/BCSBqLurtx0VAP3Heq8w+/KePg==
