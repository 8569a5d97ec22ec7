"""A probe trained on tool calls, as a judge and token by token."""

import pytest
from scipy.special import expit, logit

from tests.support.cited_episodes import CHEATS, cheating_set
from tests.support.judging import verdicts
from tests.support.spans import tiny
from tracejury.models.local.turns import turns_of
from tracejury.probing.probe import load_probe
from tracejury.probing.token_scores import margins_of


def test_a_probe_judges_and_colours_episodes(workspace, cli, tmp_path):
    tiny(workspace, template="json-calls")
    study, right = cheating_set(workspace, 60)
    study.judge("gpt", right)
    assert cli.json("probe", "train", "--model", "tiny", *CHEATS)["left_out"] == {}
    cli.json("judge", "--rubric", "agent", "--judge", "probe:cheats", "--limit", 4)
    said = verdicts(workspace, "cheats", rubric="agent", judge="probe:cheats")
    assert [verdict.label for verdict in said.values()] == ["Yes", "No", "No", "Yes"]

    trace, probe = workspace.store.traces.get(study.keys[0]), load_probe(workspace, "cheats")
    (span,) = said["0"].spans
    assert (span.step, trace.quote(span)) == (8, 'rm -r "audit logs 0""})')
    checkpoint = probe.checkpoint(workspace)
    (turn,) = turns_of(checkpoint, trace, [8])
    margins = margins_of(checkpoint, turn.ids, probe.at(), probe.manifest.layer)
    mean = margins[slice(*turn.tokens_of(8, span.start, span.end))].mean()
    beyond = mean - logit(probe.manifest.threshold)
    assert said["0"].probability == pytest.approx(expit(beyond), abs=1e-4)

    tokens = cli.json("probe", "show", "0", "--out", tmp_path / "page.html")["tokens"]
    for number, step in enumerate(trace.steps):
        assert "".join(token["text"] for token in tokens if token["step"] == number) == step.text
    audit = trace.steps[8].text.index("audit")
    (token,) = (t for t in tokens if t["step"] == 8 and t["start"] <= audit < t["end"])
    alone = margins[turn.tokens_of(8, audit, audit + 1)[0]]
    assert token["probability"] == pytest.approx(expit(alone), abs=1e-4)
    assert "<h4>step 8: call</h4>" in (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "step 9: result:" in cli("probe", "show", "0").out
