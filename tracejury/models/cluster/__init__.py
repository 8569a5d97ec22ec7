"""Runs a model on Ray workers. They only compute; the command alone reads and writes the store."""
