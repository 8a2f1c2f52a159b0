"""Facts, targets, the reference graph, wording and file readers."""
