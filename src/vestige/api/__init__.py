"""The public functions, which wire the other packages together."""
