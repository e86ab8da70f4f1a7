encryptionsalt: v1:lS2oDDtaLac=:v1:qhb+3LQsp4CXnsgn:ICtoAhsC2uklZ/uIMaYxJeQh2AKRJQ==
