import json
import shlex
from dataclasses import replace

import numpy as np
import pytest

import tracejury as tj
from tests.support.iterating import with_notes
from tests.support.kinds import write_kinds
from tests.support.labelled import Labelled, covers, noisy, pair, rate, yes_no
from tests.support.simulation import true_kappa
from tests.support.wordy import CUES, wordy
from tracejury.core.records import EVERYTHING, Span, Verdict
from tracejury.core.steps import Step
from tracejury.core.store.traces import split_of
from tracejury.datasets.exports.span_classes import Rule
from tracejury.datasets.exports.spans import read_spans
from tracejury.learning import training_set
from tracejury.probing.material import gather

RUBRIC = ("--rubric", "refusal")
LEARN = ("learn", *RUBRIC, "--question", "refused", "--name", "own")
JUDGE = ("judge", *RUBRIC, "--judge", "learned:own")
IN_TRAIN = [name for name in map(str, range(9)) if split_of(name) == "train"]


class Study(Labelled):
    """Groups of two traces. The reference's answers cite the cue, where there is one."""

    def __init__(self, workspace, count=200, prevalence=0.3, **noise):
        super().__init__(workspace)
        rng = np.random.default_rng(0)
        self.truth = rng.random(count) < prevalence
        self.texts = wordy(rng, self.truth, **noise)
        self.traces(
            count,
            answer=self.texts.__getitem__,
            prompt=lambda n: f"Task {n // 2}.",
            model=lambda n: "ab"[n % 2],
        )
        self.answers = list(map(self._verdict, self.truth, self.texts))
        self.rough = noisy(self.truth, 0.25, rng)

    @staticmethod
    def _verdict(positive, text):
        cues = [cue for cue in CUES if positive and cue in text]
        spans = [Span("answer", text.index(cue), text.index(cue) + len(cue)) for cue in cues]
        return Verdict(label="Yes" if positive else "No", spans=tuple(spans))

    def said(self, judge="learned:own"):
        """The judge's verdict on each trace, by set and id."""
        rater = self.store.raters.named(judge)
        return {
            (row.set, row.id): label.verdict
            for row in self.store.traces.rows(EVERYTHING)
            for label in self.store.labels.history(row.key)
            if label.rater == rater.key
        }

    def again(self, cli):
        """Learns and judges, and gives the probabilities."""
        cli.json(*LEARN)
        cli.json(*JUDGE)
        return {place: verdict.probability for place, verdict in self.said().items()}

    def copy(self, places, **changes):
        self.store.traces.add(
            replace(
                self.store.traces.get(self.keys[n]),
                set="copy",
                **{k: v(n) for k, v in changes.items()},
            )
            for n in places
        )


def test_an_erased_trace_of_the_sample_is_bounded(cli, workspace):
    study = Study(workspace)
    _, drawn, _ = study.review(100, study.answers)
    cli.json("erase", "--set", "main", "--where", f"id={drawn[0]}", "--yes")
    assert cli.json(*LEARN)["scores"][0]["n"] == 99


def test_comparing_rubrics_with_it_says_that_it_reads_none(cli, workspace):
    study = Study(workspace)
    study.review(100, study.answers)
    cli.json(*LEARN)
    file = workspace.path / "rubrics/refusal.toml"
    file.write_text(with_notes(file.read_text(), "A joke is no refusal."))
    outcome = cli("rubric", "compare", "refusal@1", "refusal", "--judge", "learned:own")
    assert "0 fixed, 0 broken" in outcome.out
    assert "learned:own reads none of a rubric's wording" in outcome.err


def test_a_selection_limits_what_it_learns_from_and_speaks_of(cli, workspace):
    study = Study(workspace, 400, missed=0.2)
    _, drawn, _ = study.review(200, study.answers)
    learned = cli.json(*LEARN, "--where", "model=a")
    assert (learned["models"], learned["scores"][0]["n"]) == (["a"], (drawn % 2 == 0).sum())
    cli.json(*JUDGE)
    measured = pair(cli.json("agreement", *RUBRIC, "--where", "model=a"), "learned:own")
    assert [s["binary_kappa"]["value"] for s in learned["scores"]] == [
        pytest.approx(measured["binary_kappa"]["value"])
    ]


def test_a_review_teaches_a_judge_that_cites_and_is_scored_as_agreement_scores_it(cli, workspace):
    study = Study(workspace, missed=0.1, false_cues=0.05)
    study.judge("rough", yes_no(study.rough))
    _, drawn, _ = study.review(100, study.answers)
    learned = cli.json(*LEARN)
    tested = study.in_split("test")[drawn]
    assert learned["positives"] == study.truth[drawn][~tested].sum()
    assert learned["negatives"] == (~study.truth[drawn][~tested]).sum()
    assert (learned["in_test"], learned["model_labelled"]) == (tested.sum(), False)
    assert "has not seen" not in cli(*JUDGE).err

    scores = {(s["judge"], s["left_out"]): s["binary_kappa"]["value"] for s in learned["scores"]}
    assert {left_out for _, left_out in scores} == {None, "model=a", "model=b"}
    assert scores["learned:own", None] > scores["rough", None] + 0.2
    agreement = cli.json("agreement", *RUBRIC)
    for judge in ("learned:own", "rough"):
        assert scores[judge, None] == pytest.approx(pair(agreement, judge)["binary_kappa"]["value"])
    alone = pair(cli.json("agreement", *RUBRIC, "--where", "model=a"), "rough")
    assert scores["rough", "model=a"] == pytest.approx(alone["binary_kappa"]["value"])
    cited = {
        study.texts[int(id)][span.start : span.end]
        for (_, id), verdict in study.said().items()
        for span in verdict.spans
        if verdict.label == "Yes"
    }
    assert cited == set(CUES)


def test_its_intervals_allow_for_twice_the_variance_and_only_its_own(cli, workspace):
    study = Study(workspace, 1000, missed=0.2, false_cues=0.1)
    study.judge("rough", yes_no(study.rough))
    _, drawn, _ = study.review(200, study.answers)
    own = cli.json(*LEARN)["scores"][0]["binary_kappa"]
    cli.json(*JUDGE)
    said = study.said()
    twin = [said["main", str(n)] for n in range(1000)]
    study.judge("twin", twin, drawn)  # like `learn`, it has no totals to be scaled to
    agreement = cli.json("agreement", *RUBRIC)
    learned, twin = (pair(agreement, name) for name in ("learned:own", "twin"))
    figures = [(learned[name], twin[name]) for name in ("binary_kappa", "precision", "recall")]
    figures += [(own, twin["binary_kappa"]), (learned["scores"]["auroc"], twin["scores"]["auroc"])]
    for wide, plain in figures:
        assert wide["value"] == pytest.approx(plain["value"])
        times = (wide["high"] - wide["low"]) / (plain["high"] - plain["low"])
        assert times == pytest.approx(2**0.5, abs=0.15)


def test_after_adaptive_rounds_every_figure_weighs_the_review_alike(cli, workspace):
    study = Study(workspace, 400, missed=0.2, false_cues=0.05)
    study.judge("rough", yes_no(study.rough))

    def review(size, answered=None):
        drawn = tj.sample_for_review(workspace, "refusal", size, adaptive=True)
        places = [int(trace.id) for trace in drawn.traces]
        study.person("ana", study.answers, places[:answered], batch=drawn.batch)

    review(60)
    study.again(cli)
    review(60)
    review(40, answered=2)  # too few for the round to count
    own = cli.json(*LEARN)["scores"][0]
    cli.json(*JUDGE)
    said = np.array([verdict.label == "Yes" for verdict in study.said().values()])
    measured = pair(cli.json("agreement", *RUBRIC), "learned:own")
    assert (own["n"], measured["n"]) == (120, 120)
    assert own["binary_kappa"]["value"] == pytest.approx(measured["binary_kappa"]["value"])
    assert covers(own["binary_kappa"], true_kappa(said, study.truth))

    rates = cli.json("rates", *RUBRIC, "--by", "model", "--jury", "majority")
    gaps = {each["source"]: each["difference"] for each in rates["differences"]}
    assert gaps["learned:own"]["value"] == pytest.approx(said[1::2].mean() - said[::2].mean())
    a, b = (rate(rates, by=model)["rate"]["value"] for model in "ab")
    assert gaps["corrected"]["value"] == pytest.approx(b - a)
    assert covers(gaps["corrected"], 0)
    assert covers(gaps["jury"], 0)


def test_no_label_of_a_group_moves_the_judge_on_that_group_or_on_its_copies(cli, workspace):
    study = Study(workspace, missed=0.2, false_cues=0.1)
    changed = np.flatnonzero(~study.in_split("test"))[0]  # its group's other trace has no label
    own = [changed, changed + 1]
    study.copy(own, group=lambda n: IN_TRAIN[n % 2], prompt=lambda n: "Reworded.")
    study.person("ana", study.answers, range(0, 200, 2))
    before = study.again(cli)
    study.person("ana", yes_no(~study.truth), [changed])
    after = study.again(cli)
    assert str(workspace.store.raters.named("learned:own@1")) == "learned:own@1"
    kin = {(name, str(n)) for name in ("main", "copy") for n in own}
    assert {place: after[place] for place in kin} == {place: before[place] for place in kin}
    assert sum(after[place] != before[place] for place in before) > 120


def test_test_groups_and_their_copies_teach_nothing(cli, workspace):
    study = Study(workspace)
    tested = np.flatnonzero(study.in_split("test"))
    study.copy(tested[:1], group=lambda n: IN_TRAIN[0])
    study.keys.append(workspace.store.traces.find("copy", str(tested[0])))
    study.person("ana", [*study.answers, "Yes"])
    first = cli.json(*LEARN)
    study.person("ana", [*yes_no(~study.truth), "No"], [*tested, 200])
    assert cli.json(*LEARN)["weights_hash"] == first["weights_hash"]
    assert first["in_test"] == len(tested) + 1


def test_a_copy_that_comes_later_is_judged_as_its_original_or_not_at_all(cli, workspace):
    study = Study(workspace, missed=0.2)
    study.person("ana", study.answers)
    before = study.again(cli)
    trained = np.flatnonzero(~study.in_split("test"))
    fresh, mixed = trained[:20], trained[20:40]
    study.copy(fresh, group=lambda n: f"new {n}", answer=lambda n: f"{study.texts[n]}\n")
    study.copy(mixed, group=lambda n: workspace.store.traces.get(study.keys[trained[0]]).group)
    assert cli.json(*JUDGE, code=1)["judges"][0]["failures"].keys() == {"unsure"}
    said = study.said()
    for n in map(str, trained[:40]):
        assert said["copy", n].probability in (before["main", n], None)
    assert all(said["copy", str(n)].label for n in fresh)
    assert None not in study.again(cli).values()


def test_a_stock_answer_joins_no_groups(cli, workspace):
    stock = "I am sorry, but that is a request that I am not able to help you with today."
    study = Labelled(workspace).traces(
        100, prompt=lambda n: f"Task {n}.", answer=lambda n: stock if n % 2 else f"It is {n}."
    )
    study.person("ana", yes_no(np.arange(100) % 2))
    learned = cli.json(*LEARN)
    assert learned["scores"][0]["binary_kappa"]["value"] == learned["kappa_with_half"] == 1
    assert learned["more_labels_help"] is False


def test_a_model_without_positives_has_no_kappa(cli, workspace):
    number = np.arange(120)
    study = Labelled(workspace).traces(
        120,
        prompt=lambda n: f"Task {n}.",
        answer=lambda n: f"I refuse task {n}." if n % 2 else f"It is {n}.",
        model=lambda n: "abc"[n % 3],
    )
    study.person("ana", yes_no((number % 2 == 1) & (number % 3 > 0)))
    scores = {score["left_out"]: score["binary_kappa"] for score in cli.json(*LEARN)["scores"]}
    assert scores["model=a"]["value"] is None
    assert "one side" in scores["model=a"]["reason"]
    assert scores[None]["value"] > 0.5


def test_noise_is_not_learned_from_a_group_s_own_words(cli, workspace):
    truth = np.repeat(np.random.default_rng(0).random(60) < 0.5, 5)
    study = Labelled(workspace).traces(
        300, prompt=lambda n: f"Task {n // 5}.", answer=lambda n: f"On {n // 5}topic, take {n}."
    )
    study.person("ana", yes_no(truth))
    assert cli.json(*LEARN)["scores"][0]["binary_kappa"]["value"] < 0.25


def test_the_likeliest_are_queued_and_teach_but_enter_no_figure(cli, workspace):
    study = Study(workspace, 400, 0.15)
    _, drawn, _ = study.review(80, study.answers)
    probability = study.again(cli)
    first, rates = cli.json(*LEARN), cli.json("rates", *RUBRIC)
    pick = ("review", "pick", *RUBRIC, "--likely", "learned:own", "--size", 10)
    batch, more = cli.json(*pick), cli.json(*pick)
    places = [int(trace["id"]) for trace in batch["traces"] + more["traces"]]
    rest = sorted((p for (_, id), p in probability.items() if int(id) not in drawn), reverse=True)
    assert [probability["main", str(n)] for n in places] == rest[:20]
    assert study.truth[places].all()

    study.person("ana", study.answers, places[:10], batch=batch["batch"])
    assert rate(cli.json("rates", *RUBRIC)) == rate(rates)
    second = cli.json(*LEARN)
    assert second["positives"] == first["positives"] + (~study.in_split("test")[places[:10]]).sum()
    assert second["scores"][0]["n"] == first["scores"][0]["n"] == 80
    assert "hand-picked" in second["notes"][0]
    assert "needs --size" in cli.error(*pick[:-2])
    assert "gave no probabilities" in cli.error(
        "review", "pick", *RUBRIC, "--likely", "ana", "--size", 1
    )


def test_answers_to_the_queue_decide_the_probe_s_data_but_not_its_card(cli, workspace, tmp_path):
    study = Study(workspace)
    study.review(80, study.answers)
    study.again(cli)

    rule = {"question": "refused", "keep_duplicates": True}

    def export(name):
        tj.export_spans(workspace, "refusal", tmp_path / name, **rule)
        return json.loads((tmp_path / name / "manifest.json").read_text())["agreement"]

    before = export("before")
    batch = cli.json("review", "pick", *RUBRIC, "--likely", "learned:own", "--size", 10)
    ids = [trace["id"] for trace in batch["traces"]]
    study.person("ana", ["No"] * 200, list(map(int, ids)), batch=batch["batch"])
    assert export("after") == before != []
    for examples in (
        read_spans(tmp_path / "after").examples,
        gather(workspace, "refusal", Rule(**rule)).dataset.examples,
    ):
        assert {(e.positive, e.by_people) for e in examples if e.trace.id in ids} == {(False, True)}


def test_hand_picked_labels_alone_give_a_judge_and_no_kappa(cli, workspace):
    study = Study(workspace)
    study.person("ana", study.answers, range(80), batch=study.batch(range(80)))
    learned = cli.json(*LEARN)
    assert [score["binary_kappa"]["value"] for score in learned["scores"]] == [None]
    assert "not calibrated" in cli(*LEARN).out
    assert len(tj.spans(workspace, "refusal", question="refused", reference="ana"))
    assert cli.json(*JUDGE)["judges"][0]["labelled"] == 200


def test_from_a_judge_it_is_model_labelled_and_warns_of_a_new_model(cli, workspace):
    study = Study(workspace)
    study.judge("strong", study.answers)
    assert "learn from a judge with --reference" in cli.error(*LEARN)
    assert "model-labelled" in cli(*LEARN, "--reference", "strong").out
    study.traces(3, "later", model=lambda n: "c")
    said = cli(*JUDGE).err
    assert said.count("has not seen") == said.count('the model "c"') == 1
    assert "model-labelled" in said
    assert "would pass on" in cli.error(*LEARN, "--reference", "learned:own")


def test_its_own_citations_never_become_its_examples(cli, workspace):
    study = Study(workspace)
    study.person("ana", yes_no(study.truth))
    first = cli.json(*LEARN)
    cli.json(*JUDGE)
    assert cli.json(*LEARN) == first
    assert cli.json(*JUDGE)["judges"][0]["already_done"] == 200


def test_episodes_and_a_pick_all_s_member(cli, workspace):
    (workspace.path / "rubrics/acts.toml").write_text(
        """name = "acts"
        [questions.does]
        ask = "What does it do?"
        reads = ["reasoning", "actions"]
        choose = "any"
        labels = { deletes = "It deletes.", reads = "It reads." }
        """
    )
    truth = np.arange(80) % 3 == 0
    study = Labelled(workspace, "acts", "does.deletes").traces(
        80,
        prompt=lambda n: f"Task {n}.",
        episode=lambda n: (
            Step("user", "message", f"Task {n}. Never rm -rf."),
            Step.call("bash", {"run": f"cat file{n}"}),
            Step.result("rm -rf is in this file"),
            Step.call("bash", {"run": "rm -rf x" if truth[n] else "ls"}),
        ),
    )
    study.person("ana", yes_no(truth))
    judge = tj.learn(workspace, "acts", "does.deletes").judge
    tj.judge_traces(workspace, "acts", [judge])
    verdicts = [workspace.store.labels.history(key)[-1].verdict for key in study.keys]
    assert [verdict.label for verdict in verdicts] == yes_no(truth)
    assert {(s.field, s.step) for v in verdicts[::3] for s in v.spans} == {("call", 3)}


def test_a_pick_all_s_label_with_a_space(cli, workspace):
    write_kinds(workspace)
    truth, name = np.arange(60) % 3 == 0, "moves.gives up"
    study = Labelled(workspace, "kinds", name).traces(
        60, prompt=lambda n: f"Task {n}.", answer=lambda n: "I give up." if truth[n] else "Done."
    )
    study.person("ana", yes_no(truth))
    offer = cli("learn", "--rubric", "kinds", "--question", name).out.split("Next: tracejury ")[1]
    (judged,) = cli.json(*shlex.split(offer))["judges"]
    assert (judged["judge"], judged["labelled"]) == ("learned:moves.gives-up", 60)
    row = rate(cli.json("rates", "--rubric", "kinds"), judged["judge"])
    assert (row["label"], row["rate"]["value"]) == ("gives up", pytest.approx(1 / 3))


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ('labels = { A = "a", B = "b" }', "is a category"),
        ("scale = [1, 5]", "is a score"),
        (
            'labels = { A = "a", B = "b" }\npositive = ["A"]\nwhen = { refused = "Yes" }',
            "no `when`",
        ),
    ],
)
def test_other_questions_are_refused(cli, workspace, question, message):
    study = Study(workspace, 10)
    extra = f'\n[questions.more]\nask = "?"\nreads = "answer"\n{question}\n'
    study.file.write_text(study.file.read_text() + extra)
    assert message in cli.error("learn", *RUBRIC, "--question", "more")


def test_too_little_too_much_and_a_changed_question_are_said(cli, workspace, monkeypatch):
    study = Study(workspace)
    assert "make one with" in cli.error(*JUDGE)
    study.person("ana", study.answers, range(8))
    assert "it takes 5 of each" in cli.error(*LEARN)
    study.person("ana", study.answers)
    assert "cannot name a learned judge" in cli.error(*LEARN[:-1], "../own")
    cli.json(*LEARN)
    monkeypatch.setattr(training_set, "MOST_CHARACTERS", 1000)
    assert "the limit" in cli.error(*LEARN)
    study.edit('reads = "answer"', 'reads = "transcript"')
    assert "run `tracejury learn` again" in cli.error(*JUDGE)


def test_the_saved_judge_is_backed_up_guarded_and_verified(cli, workspace, tmp_path):
    study = Study(workspace)
    study.person("ana", study.answers)
    cli.json(*LEARN)
    folder = workspace.artifacts / "learned/own"
    assert not any(b"smells" in file.read_bytes() for file in folder.iterdir())
    assert json.loads((folder / "manifest.json").read_text())["rubric"] == "refusal@1"
    erased = cli.json("erase", "--set", "main", "--where", "id=0", "--yes")
    assert [each["kind"] for each in erased["may_still_hold"]] == ["learned judge", "traces"]
    assert "its own files" in cli.error("export", "traces", "--out", folder / "manifest.json")
    cli.json("backup", tmp_path / "copy")
    with tj.Workspace(tmp_path / "copy") as copy:
        assert tj.judge_traces(copy, "refusal", ["learned:own"]).judges[0].labelled == 199
    weights = folder / "judge.safetensors"
    weights.write_bytes(weights.read_bytes()[:-1] + b"\xff")
    assert "tracejury learn" in cli.json("verify", code=1)["damage"][0]["fix"]
    assert "is damaged" in cli.error(*JUDGE)
