"""Choose a GPU fleet, see its price, and watch Pulumi deploy it."""

__version__ = "0.2.0"
