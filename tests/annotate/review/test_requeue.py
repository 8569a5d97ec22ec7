"""`review sample --spans` and `--stale`."""

from collections import Counter

from tests.support.review_page import ANSWER, FIRST, refusals, say
from tracejury.annotate.labels.ratings import Ratings
from tracejury.annotate.labels.reference import Reference
from tracejury.core.records import BatchMember, Trace

SAMPLE = ("review", "sample", "--rubric", "refusal")


def ids(result):
    return sorted(trace["id"] for trace in result["traces"])


def reword(workspace):
    path = workspace.path / "rubrics/refusal.toml"
    path.write_text(path.read_text().replace("decline the request?", "say no?"))


def test_only_unchecked_evidence_of_a_decided_label_is_queued(workspace, cli, site):
    refusals(workspace, 5)
    for trace in ("t0", "t1", "t2", "t3"):
        say(workspace, trace, "gpt", "Yes", FIRST)
    served = site()
    ana, ben = served.join("ana"), served.join("ben")
    ana.save(1, refused="Yes")  # confirms the label, and not the judge's span
    ana.save(2, refused=("Yes", FIRST))
    ana.save(3, refused="Yes")
    ben.save(3, refused="No")
    ana.save(5, refused="Yes")  # t3 awaits its blind answer, and t4 has no evidence
    assert ids(cli.json(*SAMPLE, "--spans")) == ["t0"]
    batch = workspace.store.batches.named(None)
    assert (batch.purpose, batch.blind, batch.measures) == ("spans", False, False)
    assert "queued already" in cli.error(*SAMPLE, "--spans")
    assert "review serve" in cli.error("review", "export", "--out", workspace.path / "x.csv")

    before = Reference(Ratings(workspace, "refusal")).column("refused").code.tolist()
    assert site().join("ana").save(1, refused="No") == "assisted"
    assert Reference(Ratings(workspace, "refusal")).column("refused").code.tolist() == before


def test_by_covers_each_value(workspace, cli):
    models = ["large"] * 20 + ["small"] * 2
    workspace.store.traces.add(
        Trace(set="s", id=f"{model}-{n}", answer=ANSWER, model=model)
        for n, model in enumerate(models)
    )
    for n, model in enumerate(models):
        say(workspace, f"{model}-{n}", "gpt", "Yes", FIRST)
    assert "raise --size" in cli.error(*SAMPLE, "--spans", "--by", "model", "--size", 1)
    drawn = cli.json(*SAMPLE, "--spans", "--by", "model", "--size", 6)["traces"]
    chances = Counter((trace["id"][:5], trace["probability"]) for trace in drawn)
    assert chances == {("large", 0.2): 4, ("small", 1.0): 2}


def test_stale_labels_are_redone_and_measure_the_judges_again(workspace, cli, site):
    refusals(workspace, 3)
    workspace.store.traces.add([Trace(set="s", id="picked", answer=ANSWER)])
    members = [BatchMember(4, "picked", 1.0, 0)]
    version = workspace.rubric("refusal")
    picked = workspace.store.batches.add(version, members, seed=0, method="hand-picked")
    say(workspace, "picked", "ana", "Yes", batch=picked.key)
    ana = site("refusal-1").join("ana")
    for trace in (1, 2, 3):
        ana.save(trace, refused="Yes")
    assert "no label of a person is stale" in cli.error(*SAMPLE, "--stale")

    reword(workspace)
    say(workspace, "t2", "ben", "No")
    result = cli.json(*SAMPLE, "--stale")
    assert (ids(result), result["rubric"]) == (["t0", "t1"], "refusal@2")
    batch = workspace.store.batches.named(None)
    assert (batch.purpose, batch.method, batch.blind) == ("stale", "hand-picked", True)
    assert "queued already" in cli.error(*SAMPLE, "--stale")

    ana = site().join("ana")
    while record := ana("next")["record"]:
        assert record["choices"] == {}
        assert ana.save(record["trace"], refused="No") == "blind"
    reference = Reference(Ratings(workspace, "refusal")).column("refused")
    assert reference.code.tolist() == [1, 1, 1, -1]
    assert reference.sampled.tolist() == [True, True, False, False]
    assert cli.json("review", "status")["answered"] == 2


def test_the_options_are_checked(cli):
    assert "--size" in cli.error(*SAMPLE)
    assert "give one of them" in cli.error(*SAMPLE, "--spans", "--stale")
