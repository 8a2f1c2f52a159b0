"""Vestige."""
