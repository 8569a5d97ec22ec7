"""Prints a figure beside its target. A benchmark that misses one ends with exit code 1."""

import sys

_missed = []


def check(name, value, *, least=None, most=None, form=".2f"):
    met = (least is None or value >= least) and (most is None or value <= most)
    bounds = {"at least": least, "at most": most}
    target = " and ".join(f"{words} {x:{form}}" for words, x in bounds.items() if x is not None)
    verdict = f"({target or 'no target'}){'' if met else '  MISSED'}"
    print(f"  {name}: {value:{form}} {verdict}", flush=True)
    if not met:
        _missed.append(name)


def finish():
    sys.exit(bool(_missed))
