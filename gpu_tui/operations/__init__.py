"""Reviewing and applying changes, in a detached worker."""
