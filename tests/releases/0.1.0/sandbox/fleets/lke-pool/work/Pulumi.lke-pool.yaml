encryptionsalt: v1:SA9S+IgDums=:v1:kaoR27ghsmgREVZX:DT1jYiYb6Zod07n26s39aJt1uGnGJg==
