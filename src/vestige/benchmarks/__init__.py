"""The field's benchmarks: their data, and their official scores."""
