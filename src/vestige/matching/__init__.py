"""The one place that decides whether a text gives a value."""
