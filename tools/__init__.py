"""Scripts for the checkout; none is installed."""
