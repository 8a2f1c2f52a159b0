"""Speed and memory, each beside another way of doing the same job in the same run."""
