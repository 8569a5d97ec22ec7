"""`undo` and `redo`: what rests on an operation, and moving it to the archive and back."""
