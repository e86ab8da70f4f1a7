encryptionsalt: v1:5Y5rD9z6CxM=:v1:36gPld3BRFG9S9Sd:1QvTLFQ/dqyj/W9hIERH2ulNVf+2Cw==
