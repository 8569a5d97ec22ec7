"""A function for each command, in files by subject. The command line and studies call these.

A function is named by its command's words (`review status` is `review_status`), takes the workspace
first and each flag as a keyword, and returns the record that `--json` prints. A line in
`tracejury/__init__.pyi` makes it public, and `public.py` then checks its arguments against its
annotations. `python_hints.py` knows the few names that differ from their command or flag.
"""
