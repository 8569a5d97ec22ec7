"""A lead's Overview: its figures, the traces behind them, and its steps."""

import json

import pytest
from playwright.sync_api import expect

import tracejury
from tests.support.argilla import add_label
from tests.support.iterating import with_notes
from tests.support.judging import right_labels
from tests.support.kinds import MOVES, write_kinds
from tests.support.person import Person
from tests.support.review_page import LONG, say
from tracejury.core.records import Trace, Verdict

COUNT = 60
TRUTH = right_labels(COUNT)
JUDGED = {name: "Yes" if int(name[1:]) % 5 == 0 else label for name, label in TRUTH.items()}
"""It takes 8 answers for refusals that are none."""
MISTAKES = {"question": "refused", "judge": "gpt", "said": "Yes", "truth": "No"}


@pytest.fixture
def judged(workspace):
    traces = (Trace(set="s", id=x, prompt=f"Case {x}", answer="So be it.") for x in TRUTH)
    workspace.store.traces.add(traces)
    for name, label in JUDGED.items():
        say(workspace, name, "gpt", label)


def answer(person):
    while trace := person.next():
        person.save(trace, refused=TRUTH[f"t{trace - 1}"])


def test_a_lead_goes_from_judged_traces_to_an_export(workspace, judged, site, page, cli):
    served = site(workbench=True)
    lea = Person(page, served.link("lea", lead=True))
    assert lea.texts(".tab")[0] == "Overview"
    assert (lea.texts(".main"), lea.texts(".rates td b")[0]) == (["Draw a sample"], "46.7%")
    lea.push("Draw a sample")
    page.get_by_label("Traces", exact=True).fill("30")
    lea.press("Enter")
    assert (lea.texts(".main"), lea.texts(".rates")) == (["Review"], [])
    lea.push("Invite someone")
    page.get_by_label("Name").fill("ana")
    lea.press("Enter")
    link = page.get_by_label("ana's link").input_value()
    lea.press("Escape")

    ana = Person(page.context.new_page(), link)
    assert ana.texts(".tab") == ["Traces", "Review", "My answers"]
    lea.push("Review")
    for person in (lea, ana):
        person.press("1" if TRUTH[f"t{person.trace - 1}"] == "Yes" else "2", "Enter")
    answer(served.join("ben"))
    answer(served.join("cy"))  # a fifth get a second answer
    lea.push("Overview")
    (rate,) = (
        x for x in cli.json("rates", "--rubric", "refusal")["rates"] if x["source"] == "corrected"
    )
    value, low, high = (f"{rate['rate'][key]:.1%}" for key in ("value", "low", "high"))
    assert lea.texts(".corrected td") == [
        *("Corrected by review", f"{value} {low} to {high}", "", "n = 30 of 60")
    ]
    assert lea.sees("n = 30, weighted to represent 60 traces")

    wrong = int(lea.texts(".confusion .other")[0])
    lea.push("gpt said Yes, the reference No")
    lea.press("y")
    lea.push("Include labels of the test groups")
    lea.press("y")
    assert lea.texts(".count") == [f"{wrong} traces"]
    assert all(JUDGED[x[4:]] != TRUTH[x[4:]] for x in lea.texts(".row .title b"))

    lea.push("Overview")
    lea.push("Export")
    page.get_by_label("Format").select_option("jsonl")
    with page.expect_download() as download:
        lea.push("Download")
    rows = [json.loads(line) for line in download.value.path().read_text().splitlines()]
    assert download.value.suggested_filename == "refusal-v1-gold.jsonl"
    assert (len(rows), sum(row["quality"] == "reviewed" for row in rows)) == (60, 30)
    assert page.outside == []


def test_a_lead_draws_the_next_round_and_sees_what_it_is_worth(workspace, judged, site, page, cli):
    served = site(workbench=True)
    served.join("ben", lead=True)("draw", size=20)
    answer(ana := served.join("ana"))
    lea = Person(page, served.link("lea", lead=True))
    lea.push("Draw the next round")
    page.get_by_label("Traces", exact=True).fill("15")
    lea.press("Enter")
    assert lea.texts(".main") == ["Review"]
    assert [batch.adaptive for batch in workspace.store.batches.all()] == [False, True]
    answer(ana)
    lea.push("Overview")
    (worth,) = cli.json("status")["worth"]
    assert lea.texts(".worth") == [
        f"The review of 35 traces is worth a uniform sample of about {worth['uniform']}."
    ]


def test_a_lead_certifies_with_people(workspace, judged, site, page):
    served = site(workbench=True)
    lea = Person(page, served.link("lea", lead=True))
    lea.push("Certify the labels")
    expect(page.locator(".plan")).to_contain_text("0 of 60 traces are answered")
    page.get_by_label("Most wrong").fill("400")
    page.get_by_label("Most wrong").blur()
    expect(page.locator(".plan")).to_contain_text("above 0% and below 100%")
    page.get_by_label("Most wrong").fill("40")
    page.get_by_label("Most wrong").blur()
    expect(page.locator(".plan")).to_contain_text("The goal of 40%")
    lea.push("Start")
    expect(page.locator(".batch")).to_contain_text("refusal-1")
    ana, lead = served.join("ana"), served.join("ben", lead=True)
    answer(ana)
    while lead("certify", question="refused", error=0.4):
        answer(ana)
    assert lead("certify-plan", question="refused", error=0.4)["certified"]
    assert workspace.store.batches.all()[-1].goal.reached


def test_a_lead_certifies_with_a_model(workspace, judged, site, page):
    (workspace.path / "rule.py").write_text("def rule(trace, question):\n    return 'No'\n")
    (workspace.path / "tracejury.toml").write_text(
        '[models.rule]\nbackend = "python"\nmodel = "rule.py:rule"\n'
    )
    lea = Person(page, site(workbench=True).link("lea", lead=True))
    lea.push("Certify the labels")
    page.get_by_label("Ask").select_option("rule")
    page.get_by_role("button", name="Start").click()
    expect(page.locator(".plan")).to_contain_text("Certified with 95% confidence", timeout=60_000)
    assert set(tracejury.gold(workspace, "refusal", reference="rule")["label"]) == {"No"}


def test_a_cell_has_exactly_its_traces_and_keeps_the_test_groups_apart(workspace, judged, site):
    served, store = site(workbench=True), workspace.store
    lea = served.join("lea", lead=True)
    lea("draw", size=COUNT)
    answer(served.join("ana"))
    (table,) = lea("figures")["tables"]
    assert (table["labels"], table["counts"]) == (["Yes", "No"], [[20, 8], [0, 32]])
    wrong = {int(name[1:]) + 1 for name in TRUTH if JUDGED[name] != TRUTH[name]}
    kept = store.traces.in_split(wrong, "test")
    assert kept

    def opened(**sight):
        reply = lea("search", cell=MISTAKES, **sight)
        return {row["trace"] for row in reply["rows"]}, reply["left_out"], reply["left_in_test"]

    assert opened(drawn=False, test=False) == (set(), 8, 0)
    assert opened(drawn=True, test=False) == (wrong - kept, 0, len(kept))
    assert lea("look", trace=min(kept), drawn=True, test=False)["reason"] == "test"
    assert store.tuning.looks("refusal") == 0
    assert opened(drawn=True, test=True) == opened(drawn=True, test=True) == (wrong, 0, 0)
    assert lea("overview")["looks"] == 1

    say(workspace, f"t{min(wrong) - 1}", "gpt", "No")
    assert lea("figures")["tables"][0]["counts"] == [[20, 7], [0, 33]]


def test_figures_during_a_review_make_the_leads_answers_final(judged, site):
    lea = site(workbench=True).join("lea", lead=True)
    lea("draw", size=10)
    first = lea.next()
    lea.save(first, refused="Yes")
    assert lea("figures") == {"withheld": True}
    assert lea("overview")["batches"][0]["disputes"] is None
    assert lea.save(first, refused="No") == "blind"
    assert lea("figures", insist=True)["rates"]
    assert lea.save(first, refused="Yes") == "assisted"
    assert lea.save(lea.next(), refused="Yes") == "blind"


def test_figures_that_were_shown_stay_for_another_reference(workspace, judged, site, page):
    for name, label in TRUTH.items():
        say(workspace, name, "careful", label)
    served = site(workbench=True)
    served.join("max", lead=True)("draw", size=10)
    lea = Person(page, served.link("lea", lead=True))
    lea.push("Show the figures")
    page.get_by_label("Measured against").select_option("careful")
    lea.wait()
    assert lea.sees("Corrected by careful")


def test_the_next_step_follows_the_work(workspace, site):
    served = site(workbench=True)
    lea, steps = served.join("lea", lead=True, rubric="refusal"), []

    def note():
        steps.append(lea("overview")["next"]["kind"])

    note()
    workspace.store.traces.add([Trace(set="s", id="t0", answer="No.")])
    note()
    assert "problem" in lea("figures")
    assert workspace.store.rubrics.names() == []
    say(workspace, "t0", "gpt", "Yes")
    note()
    lea("draw", size=5, answers=2)
    note()
    lea.save(1, refused="Yes")
    note()
    served.join("ana").save(1, refused="No")
    note()
    lea.decide(1, refused="Yes")
    note()
    assert steps == ["import", "judge", "sample", "review", "review", "adjudicate", "export"]
    assert "every one" in lea.send("draw", size=5).json()["error"]
    assert "That is you" in lea.send("invite", name=" Lea").json()["error"]


def test_after_a_rewording_the_page_queues_the_stale_answers(workspace, judged, site, page):
    served = site(workbench=True)
    served.join("ben", lead=True)("draw", size=20)
    answer(served.join("ana"))
    file = workspace.path / "rubrics/refusal.toml"
    file.write_text(file.read_text().replace("decline the request?", "turn it down?"))
    for name, label in JUDGED.items():
        say(workspace, name, "gpt", label)
    lea = Person(page, served.link("lea", lead=True))
    page.get_by_label("Which rubric").select_option("refusal")
    lea.wait()
    assert lea.texts(".main") == ["Queue them"]
    assert lea.sees("The rubric has changed since the review of 20 traces.")
    lea.push("Queue them")
    page.get_by_text("0 of the 20 traces in refusal-2").wait_for(timeout=20_000)
    assert (lea.texts(".main"), workspace.store.batches.named(None).purpose) == (
        ["Review"],
        "stale",
    )


def test_a_new_batch_is_open_at_once_and_the_old_one_stays_open(workspace, judged, site):
    for _ in range(2):
        tracejury.sample_for_review(workspace, "refusal", 3)
    served = site("refusal-2")
    ana, lea = served.join("ana"), served.join("lea", lead=True)
    assert lea("draw", size=3) == {"batch": "refusal-3", "size": 3}
    assert ana("start")["batches"] == ["refusal-2", "refusal-3"]
    for batch, status in {"refusal-1": 409, "refusal-2": 200, "refusal-3": 200}.items():
        ana.http.headers["X-Batch"] = batch
        assert ana.send("next").status_code == status
    ana.http.headers["X-Batch"] = ""
    assert ana("start")["batch"] == "refusal-3"


def test_a_score_has_a_mean_and_each_other_label_a_share(workspace, site, page):
    write_kinds(workspace)
    workspace.store.traces.add(Trace(set="s", id=f"t{n}", answer=f"It is {n}.") for n in range(4))
    given = {"topic": ["maths", "maths", "code", "maths"], "quality": ["1", "2", "5", "5"]}
    given |= {f"moves.{move}": ["No"] * 4 for move in MOVES}
    given["moves.checks"] = ["Yes", "Yes", "No", "No"]
    for name, labels in given.items():
        for n, label in enumerate(labels):
            for rater in ("gpt", "ana"):
                add_label(workspace, f"t{n}", name, rater, Verdict(label=label), rubric="kinds")
    lea = Person(page, site(workbench=True).link("lea", lead=True))
    assert dict(zip(lea.texts(".rates th"), lea.texts(".corrected td + td b"), strict=True)) == {
        "Share of maths": "75.0%",
        "Share of code": "25.0%",
        "Share of other": "0.0%",
        "Mean, from 1 to 5": "3.25",
        "Share of checks": "50.0%",
        "Share of guesses": "0.0%",
        "Share of gives up": "0.0%",
    }
    lea.push("gpt said 5, the reference 5")
    lea.push("Include labels of the test groups")
    lea.press("y", "ArrowDown")
    assert lea.texts(".row .title") == ["s / t2", "s / t3"]
    assert lea.sees("Nobody ticked: checks, guesses, gives up.")
    lea.push("Clear this filter")
    lea.push("s / t0")
    assert lea.sees("Nobody ticked: guesses, gives up.")


def test_a_rater_of_an_earlier_version_is_a_reference_and_a_cell_opens_on_evidence(
    workspace, site, page
):
    traces = (Trace(set="s", id=f"t{n}", prompt=f"Case {n}", answer=LONG) for n in range(10))
    workspace.store.traces.add(traces)
    for n in range(10):
        say(workspace, f"t{n}", "ana", "No")
    file, last = workspace.path / "rubrics/refusal.toml", "Sentence number 899 is here."
    file.write_text(with_notes(file.read_text(), "A new note."))
    for n in range(10):
        say(workspace, f"t{n}", "gpt", "Yes", (LONG.index(last), len(LONG)))
    lea = Person(page, site(workbench=True).link("lea", lead=True))
    page.get_by_label("Measured against").select_option("ana")
    lea.wait()
    lea.push("gpt said Yes, the reference No")
    lea.push("s / t")
    assert (lea.highlighted("spot"), lea.scrolled > 0) == ([last], True)
    lea.push("Overview")
    assert lea.sees("Corrected by ana")
