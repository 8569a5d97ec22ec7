"""Labels for reasoning traces that can be trusted."""
