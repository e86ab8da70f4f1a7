"""The panes that show what fleets, nodes and GPUs are doing now."""
