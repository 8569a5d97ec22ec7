"""Sets of keys as ranges. Rows that belong together were mostly stored together, so few are needed.

No key is given twice, so a range stays true when some of its rows leave.
"""


def ranges_of(select: str) -> str:
    """SQL for the `first` and `last` of each unbroken run of the distinct `key`s in `select`."""
    return f"""SELECT min(key) AS first, max(key) AS last
               FROM (SELECT key, key - row_number() OVER (ORDER BY key) AS run FROM ({select}))
               GROUP BY run"""
