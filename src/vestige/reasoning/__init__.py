"""Subgraph search, rules and judges."""
