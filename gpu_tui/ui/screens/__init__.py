"""One module per screen. Each loads when it is first opened."""
