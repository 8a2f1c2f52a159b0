"""The routes by which a target can come back, their verdicts and metrics."""
