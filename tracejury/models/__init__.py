"""One interface to models, and the built-in backends behind it."""
