"""The parts of `judge.evidence`: folding text, searching it, and checking what a match means."""
