"""The one agent loop, for the audit and for training."""
