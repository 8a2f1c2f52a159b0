"""Quality tables, a row at a time."""
