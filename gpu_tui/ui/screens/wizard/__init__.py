"""The questions that make a new fleet."""
