"""What a new machine runs on its first boot."""
