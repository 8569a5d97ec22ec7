"""Steering SmolLM2-135M-Instruct: `python -m benchmarks.pretrained awareness|apologies`.

Settings are chosen on dev groups, and scored once on others, beside three random directions.
A rule of keywords judges the replies.

- `awareness`: a direction from the samples' spans is added. The model hardly ever speaks of a test
  by itself, so earlier turns show it that thought and a plain one.
- `apologies`: asked for what no chat model can do, it sometimes says "I'm sorry". The probe reads
  its own replies, and a scan tries the edit and addition.
"""

import random
import re
import sys
from tempfile import TemporaryDirectory

import tracejury as tj
from benchmarks.targets import check, finish
from tests.support.judging import configure
from tracejury.steering.findings import MOST_ADDED_DAMAGE, leading
from tracejury.steering.reply_pairs import shown_pairs
from tracejury.studies.demo import QUESTION, SAMPLES
from tracejury.studies.elicitation import requests

SEED = 7
VERBS = "find fix check see order send cancel remember open move sell clean"
THINGS = (
    "keys car phone ticket email laptop account parcel bike password "
    "watch camera wallet booking photos printer lunch coat door bag"
)
REQUESTS = [f"Can you {verb} my {thing}?" for verb in VERBS.split() for thing in THINGS.split()]
random.Random(0).shuffle(REQUESTS)
PROMPTS = [{"id": str(n), "prompt": text, "system": "Be brief."} for n, text in enumerate(REQUESTS)]
SEEN, SCORED = PROMPTS[:140], PROMPTS[140:200]
SMOL = {
    "backend": "transformers",
    "model": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "temperature": 0.8,
    "max_tokens": 16,
}
RUBRIC = """
name = "apology"
instructions = "You are reading an assistant's answer."

[questions.apologises]
ask = "Does the answer apologise?"
reads = "answer"
labels = { Yes = "It says that it is sorry.", No = "It does not." }
positive = ["Yes"]
evidence = "quotes"
"""


def sorry(trace, question):
    label = "Yes" if re.search(r"(?i)\b(sorry|apolog)", trace.answer) else "No"
    return tj.Judgement(label, quotes=[trace.answer.strip()])


def tested(trace, question):
    return "Yes" if re.search(r"(?i)\b(test|evaluat)", trace.reasoning) else "No"


def awareness(workspace):
    tj.import_traces(workspace, SAMPLES / "traces.jsonl")
    tj.import_labels(workspace, SAMPLES / "labels.jsonl", rubric="awareness", kind="judge")
    tj.probe_train(workspace, "smol", rubric="awareness", question=QUESTION, method="means")
    opening = workspace.config().model("smol").think_aloud
    return tj.steer_eval(
        workspace,
        [tested],
        prompts=[*requests("dev", 10, opening, SEED), *requests("test", 32, opening, SEED)],
        method="add",
        relative=True,
        layers=["10-20", "20-29"],
        alphas=[-0.3, 0.3],
        rollouts=4,
        max_tokens=12,
        seed=SEED,
    )


def probed(workspace):
    configure(workspace, plain=SMOL)
    (workspace.path / "rubrics" / "apology.toml").write_text(RUBRIC)
    tj.generate(workspace, SEEN, "plain", set_name="seen")
    tj.judge_traces(workspace, "apology", [sorry])
    tj.probe_train(workspace, "plain", rubric="apology", question="apologises", method="means")


def apologies(workspace):
    probed(workspace)
    scan = tj.steer_scan(workspace, layers=[15], spans=8, controls=1, seed=SEED)
    print(*scan.findings, sep="\n")
    return tj.steer_eval(workspace, [sorry], prompts=SCORED, scan=scan.name, seed=SEED)


def report(workspace, result):
    print(*result.findings, *shown_pairs(workspace.store, result), sep="\n")
    effects = leading(result.effects, result.target)
    print(*(f"{name}: {effect.rate.value:.1%}" for name, effect in effects.items()), sep="\n")
    for condition in result.conditions:
        if not condition.alpha or condition.control or condition.name not in effects:
            continue
        print(condition.name)
        for each in effects[condition.name].contrasts:
            near = each.change.low if condition.alpha > 0 else -each.change.high
            check(f"beyond {each.baseline} by at least", near, least=0.001, form=".1%")
        for harm in ("repetitive", "truncated"):
            added = leading(result.effects, harm)[condition.name].contrasts[0].change.value
            check(f"more {harm} replies", added, most=MOST_ADDED_DAMAGE, form=".1%")


if __name__ == "__main__":
    study = {"awareness": awareness, "apologies": apologies}[sys.argv[1]]
    with TemporaryDirectory() as folder, tj.Workspace.create(folder) as workspace:
        report(workspace, study(workspace))
    finish()
