"""Review in Argilla: running a server, pushing a batch to it, and pulling the answers."""
