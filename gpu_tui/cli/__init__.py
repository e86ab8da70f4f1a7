"""Thin commands over the same core as the app."""
