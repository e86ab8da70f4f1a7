"""The simulated cloud and its provider plugin."""
