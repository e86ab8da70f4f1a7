"""The profile model, and TOML in and out."""
