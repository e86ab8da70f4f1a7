encryptionsalt: v1:re33gzVmWhg=:v1:CWrPbKL7exSKuEpE:zvXWB4UR3YbY+1NJOmwxRBs+wM5LUg==
