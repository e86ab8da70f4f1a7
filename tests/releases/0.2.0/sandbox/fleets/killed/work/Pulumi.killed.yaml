encryptionsalt: v1:1D661ZLhFYY=:v1:kpHooJd4mT5xL8sV:/gG4CfdHRIRq5qZHrlSEoVSDG8oMqA==
