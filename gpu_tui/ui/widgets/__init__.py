"""Widgets that draw only visible lines, repaint only changed ones, and parse no markup."""
