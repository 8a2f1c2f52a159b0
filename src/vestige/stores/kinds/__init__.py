"""The kinds of entry in a tools file. Each file registers its own, and imports optional libraries late."""
