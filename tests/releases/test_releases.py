"""The workspace of every release opens whole. Fix the code when this fails, never an archive."""

import re
from importlib.metadata import version

import pytest

from tests.releases.contents import ARCHIVES, FOLDER, RUBRIC, command, contents, unpack
from tests.support.openai_server import OpenAIServer
from tests.support.stand_in import any_reply

_ADVICE = ("next", "next_round", "reason")
_FIGURES = ("rates", "kinds")
_COUNTS = ("a", "b", "question", "n", "unsure", "failed", "basis", "population", "labels")


@pytest.fixture(params=ARCHIVES, ids=lambda archive: archive.stem)
def release(request, tmp_path):
    return unpack(request.param, tmp_path)


def lost(then, now, path=()):
    """Later releases may add keys and reword advice. Intervals are drawn at random, so may move."""
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then.keys() - _ADVICE:
            yield from lost(then[key], now.get(key, "(missing)"), (*path, key))
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for number, pair in enumerate(zip(then, now, strict=True)):
            yield from lost(*pair, (*path, number))
    elif isinstance(then, float) and path[0] in _FIGURES:
        if now != pytest.approx(then, abs=0.03 if path[-1] in ("low", "high") else 1e-6):
            yield path, then, now
    elif then != now:
        yield path, then, now


def test_this_version_has_an_archive():
    assert FOLDER / f"{version('tracejury')}.zip" in ARCHIVES, "run python -m tests.releases.make"


def test_everything_reads_as_it_did(release):
    root, then = release
    assert all(then.values())
    assert {label["current"] for label in then["labels"]} == {True, False}
    now = contents(root)
    del then["agreement"]
    assert list(lost(then, now))[:5] == []


def test_agreement_rests_on_the_same_labels(release):
    """Figures now use the judges' known totals, and thresholds are cross-fitted."""
    root, then = release
    is_early = not (root / "judge").exists()  # before release 0.3.0
    assert (
        "not cross-fitted" in " ".join(command(root, "agreement", *RUBRIC)["notes"])
    ) == is_early
    for old, new in zip(
        then["agreement"], command(root, "agreement", *RUBRIC)["pairs"], strict=True
    ):
        if is_early and old["a"] == "nli" and old["basis"] == "weighted":
            assert 0 < new["n"] < old["n"] / 2
            continue
        assert {key: new[key] for key in _COUNTS} == {key: old[key] for key in _COUNTS}
        for measure in ("agreement", "kappa", "binary_kappa", "precision", "recall"):
            low, value, high = old[measure]["low"], new[measure]["value"], old[measure]["high"]
            assert (value is None) == (low is None)
            assert value is None or low - 1e-6 <= value <= high + 1e-6


def test_it_is_undamaged_and_gives_a_report(release):
    root, then = release
    command(root, "status")
    found = command(root, "verify")
    assert (found["damage"], found["notes"]) == ([], [])
    assert found["checked"]["labels"] == len(then["labels"])
    command(root, "report")
    page = (root / "artifacts/report.html").read_text(encoding="utf-8")
    assert then["experiments"][0]["name"] in page
    assert then["probes"][0]["manifest"]["name"] in page


def test_nothing_is_paid_for_again(release):
    root, _ = release
    config, rubric = root / "tracejury.toml", root / "rubrics/awareness.toml"
    judge = ("judge", *RUBRIC, "--judge", "gpt", "--set", "samples")
    with OpenAIServer(any_reply) as server:
        config.write_text(re.sub(r"http://[^\"]+", server.url, config.read_text()))
        (again,) = command(root, *judge)["judges"]
        assert (again["labelled"], again["already_done"]) == (0, 73 * 3)

        # A new version of the rubric has no labels, and these requests come from the cache.
        rubric.write_text(rubric.read_text().replace("may be testing me.", "is testing me."))
        (cached,) = command(root, *judge)["judges"]
        assert (cached["labelled"], cached["cached"]) == (73 * 3, 73)
    assert server.calls == []
