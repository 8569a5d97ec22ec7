"""Random histories of importing, judging, reviewing, editing, tuning and erasing, against a known
truth. Each ends by asking every face of the product the same question.

Usage: [HISTORIES [FIRST_SEED]]
"""

import logging
import sys
import tempfile
from collections import defaultdict

import numpy as np

from benchmarks.targets import check, finish
from tests.support.histories import History
from tracejury.core.workspace import Workspace

STEPS, FIRST_SEED = 16, 20_000
COMPLETE = "figures on complete labels"

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    count, found, undefined = int(sys.argv[1]) if sys.argv[1:] else 300, defaultdict(list), 0
    adaptive, compared = [], 0
    first = int(sys.argv[2]) if sys.argv[2:] else FIRST_SEED
    for seed in range(first, first + count):
        with tempfile.TemporaryDirectory() as folder, Workspace.create(folder) as workspace:
            try:
                history = History(workspace, seed).play(STEPS)
                compared += history.compare_faces()
            except Exception as error:
                error.add_note(f"in the history of seed {seed}")
                raise
        undefined += history.undefined
        for each in history.findings:
            found[COMPLETE if each.complete else each.what].append(not each.miss)
            if each.complete and each.miss:
                print(f"the history of seed {seed} has a wrong figure: {each}", flush=True)
        adaptive += [not x.miss for x in history.findings if x.adaptive and not x.complete]
    every = [held for each in found.values() for held in each]
    print(f"{count} histories: {len(every):,} defined estimates, and {undefined:,} undefined")
    print(f"every face gave the same answer in the {compared} that ended with labels")
    check("coverage of all", np.mean(every), least=0.92, form=".1%")
    sampled = [held for what, each in found.items() if what != COMPLETE for held in each]
    check(f"of those from a sample ({len(sampled):,})", np.mean(sampled), least=0.92, form=".1%")
    check(f"after an adaptive round ({len(adaptive):,})", np.mean(adaptive), least=0.9, form=".1%")
    for what, held in sorted(found.items()):
        least = 1 if what == COMPLETE else 0.9
        check(f"{what} ({len(held):,})", np.mean(held), least=least, form=".1%")
    finish()
