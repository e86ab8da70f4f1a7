"""What a fleet is meant to be, what exists of it, and what it costs."""
