"""Arrays in, estimates out. NumPy and SciPy only, and no I/O."""
