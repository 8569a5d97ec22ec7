"""One interface to models, and a file for each backend."""
