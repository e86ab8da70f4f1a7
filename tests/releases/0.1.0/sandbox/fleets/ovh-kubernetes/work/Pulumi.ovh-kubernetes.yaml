encryptionsalt: v1:plN2jO6buTo=:v1:2zojl+rr/6CF9x5m:BmAJm6k7S55BQu4qyAX7bx5+FjIOTw==
