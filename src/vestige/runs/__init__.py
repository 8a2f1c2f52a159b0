"""Settings, typed records, the run folder and the cache."""
