"""`compare` and `compare_starts`: clusterings side by side, and restarts ranked by objective."""
