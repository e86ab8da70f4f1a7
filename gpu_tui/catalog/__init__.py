"""Offers and prices."""
