"""One agent loop for the audit and for training, its tools, and what it gives away."""
