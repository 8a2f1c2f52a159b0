"""The one training loop, and teaching."""
