encryptionsalt: v1:d/e64C1EneM=:v1:MZetaBY8Px115tkW:CtOTUfFeTYHfX5IUL/MHEOeiEQs+BA==
