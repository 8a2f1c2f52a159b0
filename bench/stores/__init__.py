"""Stores with known contents, written by each format's own library."""
