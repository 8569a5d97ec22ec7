"""Tables and logs as people save them. Knows nothing of the store."""
