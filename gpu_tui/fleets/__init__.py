"""What is deployed: records, journals, progress and spend."""
