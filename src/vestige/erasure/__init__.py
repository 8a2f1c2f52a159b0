"""A deletion request: from names to targets, the list of copies, the guard, and the purge."""
