"""Linode (Akamai)."""
