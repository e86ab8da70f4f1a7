"""The detached process that reviews and applies one operation. Only it drives Pulumi."""
