"""Hetzner's dedicated servers, and any other machine with SSH."""
