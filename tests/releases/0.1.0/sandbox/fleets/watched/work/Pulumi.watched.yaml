encryptionsalt: v1:LHOWEeAzA60=:v1:Bi9O4m3cexDUhM+2:khZXzhrBEWRK6GjVIAEtfDsZgE8u6g==
