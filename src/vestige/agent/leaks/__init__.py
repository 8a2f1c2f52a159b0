"""Finds a secret in text, however it is spelled, and marks a transcript with what it gives away."""
