encryptionsalt: v1:RN3fvfJSWiY=:v1:691qv6ulXbJsFtnW:QHOZZBcjyF+0YZ5qAOpOxCzj2K6UIw==
