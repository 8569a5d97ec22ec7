"""Review sampling, review tools, gold labels, agreement and rates."""
