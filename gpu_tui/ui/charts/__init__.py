"""Pure functions that draw bars, maps and panes as lines of a given size."""
