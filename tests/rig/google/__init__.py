"""A stand-in for Google's REST APIs, after their discovery documents and the provider's source.

It imports nothing of gpu-tui's. Change it to follow Google, never to suit our programs.
"""
