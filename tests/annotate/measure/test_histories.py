"""Whatever was done to a study, an estimate is undefined or its interval holds.

`benchmarks/coverage_histories.py` is the long version.
"""

import numpy as np
import pytest

import tracejury as tj
from tests.support.histories import History
from tracejury import Workspace


def test_random_histories(tmp_path):
    findings, erased, examples = [], 0, 0
    for seed in range(3, 9):
        with Workspace.create(tmp_path / str(seed)) as workspace:
            history = History(workspace, seed).play(12)
            history.compare_faces()
        erased += history.erased
        examples += len(history.examples)
        for each in history.findings:
            # One in twenty may miss, and then narrowly. With complete labels none may.
            narrowly = (each.estimate.high - each.estimate.low) / 2 + 0.01
            assert each.miss <= narrowly * (not each.complete), (each, history.steps)
        findings += [each for each in history.findings if not each.complete]
    assert min(erased, examples) > 0
    assert len({each.what for each in findings}) >= 5
    assert sum(each.adaptive for each in findings) >= 50
    assert np.mean([not each.miss for each in findings]) >= 0.85


def test_a_set_alone_has_its_rate_among_sets_that_adaptive_rounds_drew_nothing_from(workspace):
    history = History(workspace, 1074).play(16, only_reviews=True)
    assert history.steps.count("adapt") >= 3
    among = tj.rates(workspace, "r", by="set").filter(source="corrected", by="set21")
    alone = tj.rates(workspace, "r", selection=tj.Selection.of("set21")).filter(source="corrected")
    assert among["rate"].null_count() == 0
    assert alone["rate"].to_list() == pytest.approx(among["rate"].to_list())
