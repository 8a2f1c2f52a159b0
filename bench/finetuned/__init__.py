"""Models whose contents are known, made as a user would make them. They share no code or wording with Vestige."""
