"""Records, rubrics, the workspace and its store."""
