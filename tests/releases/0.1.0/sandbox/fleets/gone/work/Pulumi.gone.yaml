encryptionsalt: v1:aMIBp8PNemI=:v1:wzch1pSJ1Uk8gXde:QBNE1swI9ZNOqkyW5fhCBPv5UDIAmQ==
