"""From a profile to a spec, its cost and its Pulumi program; one folder per cloud."""
