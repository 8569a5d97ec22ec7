"""Weight edits and their evaluation."""
