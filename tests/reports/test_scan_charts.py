from types import SimpleNamespace

import pytest

from tracejury.reports.result_charts import of_scan
from tracejury.stats.estimate import undefined
from tracejury.steering.results import Dose

ABOUT = {"rubric": "r@1", "probe": "p", "selection": ""}


def dose(alpha, change):
    setting = {"condition": "edit", "alpha": alpha, "layer": 1, "rows": None, "control": 0}
    found = {"positive": change, "negative": -change / 2, "other": None, "damaging": False}
    return Dose(**setting, **found, gap=undefined("prompts", "not drawn"), chosen=alpha == 1)


@pytest.mark.parametrize(("size", "scale"), [(0.004, "linear"), (0.1, "linear"), (5, "symlog")])
def test_small_and_large_changes_both_have_a_scale_to_read(size, scale):
    scan = SimpleNamespace(doses=[dose(1, size / 10), dose(2, size)], relative=False, **ABOUT)
    for chart in of_scan(scan).values():
        (axes,) = chart.figure().axes
        low, high = axes.get_ylim()
        assert axes.get_yscale() == scale
        assert sum(low <= tick <= high for tick in axes.get_yticks()) >= 4
        assert low < axes.dataLim.y0 < axes.dataLim.y1 < high
