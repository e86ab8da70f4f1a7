encryptionsalt: v1:d4nviyCsuHA=:v1:S2bzh5kgHgMizmE+:Y6qS6bShIYnK5QOfOnpQWHp9HBjc9A==
