encryptionsalt: v1:xE+cXYyb2o4=:v1:GcM7RpHKriuWYSlY:yyhQ6vtRao29tUHkdmB/yvO3J8YVlg==
