encryptionsalt: v1:U+1AXGPadOo=:v1:v1Hv7kvhRvnzVVHe:e6SccOzK0sGCI31IDwTWKMC37BT5PQ==
