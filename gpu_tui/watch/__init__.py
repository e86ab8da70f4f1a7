"""Limits and scaling policies, and the loop that applies them."""
