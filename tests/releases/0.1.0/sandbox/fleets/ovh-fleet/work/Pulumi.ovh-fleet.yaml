encryptionsalt: v1:MuPb2ztTaTM=:v1:7xOb1NQK8xL3wQpu:Vt8vo2C9ZIMw4zIYbFTC5fhfiOkwlA==
