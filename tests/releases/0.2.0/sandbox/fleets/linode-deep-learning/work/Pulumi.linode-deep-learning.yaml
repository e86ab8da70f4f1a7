encryptionsalt: v1:rUlnf89WmQs=:v1:7LfApSPBrLy03aCh:a1KjRUjnIxRgB+vI/vn4KG+T2BkyRw==
