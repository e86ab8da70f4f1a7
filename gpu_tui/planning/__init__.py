"""From a profile to a spec: validation, choice of offer, and the next step."""
