"""SSH, readiness, GPU telemetry and adopted servers."""
