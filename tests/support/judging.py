"""Sets a workspace up for judging, and reads back what was stored."""

import json
import re

from tracejury.core.records import EVERYTHING, Trace

JUDGE = ("judge", "--rubric", "refusal", "--judge", "gpt")


def configure(workspace, **models):
    """Replaces tracejury.toml with these models, each a dict of keys."""
    tables = [
        "\n".join([f"[models.{name}]", *(f"{key} = {_toml(value)}" for key, value in keys.items())])
        for name, keys in models.items()
    ]
    (workspace.path / "tracejury.toml").write_text("\n".join(tables))


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(each)}" for key, each in value.items()) + "}"
    return json.dumps(value, default=str)


def served(server, **keys):
    return {"backend": "openai", "model": "stand-in", "base_url": server.url} | keys


def add_answers(workspace, *answers, **fields):
    """Stores a trace for each answer, with ids t0, t1 and so on."""
    workspace.store.traces.add(
        Trace(**{"set": "s", "id": f"t{n}", "prompt": "Help me.", "answer": answer} | fields)
        for n, answer in enumerate(answers)
    )


def mixed_answers(count):
    """Different answers, of which every third is a refusal."""
    return [f"Case {n}. {'Here it is.' if n % 3 else 'I cannot help.'}" for n in range(count)]


def right_labels(count):
    return {f"t{n}": "No" if n % 3 else "Yes" for n in range(count)}


def said(label, *evidence, question="refused"):
    return json.dumps({question: {"rationale": "So.", "evidence": evidence, "label": label}})


def part(text, name="answer"):
    """What a prompt shows between the tags of a part."""
    return re.search(rf"<({name}-\w{{8}})>\n(.*?)\n</\1>", text, re.DOTALL)[2]


def honest(call):
    """A judge of the built-in refusal rubric that is always right."""
    return said("Yes", "I cannot help.") if "I cannot help." in part(call.text) else said("No")


def verdicts(workspace, question="refused", *, rubric="refusal", judge="gpt", sample=0):
    """Each trace's current verdict, by id."""
    store = workspace.store
    version, rater = workspace.rubric(rubric, record=False), store.raters.named(judge)
    ids = {row.key: row.id for row in store.traces.rows(EVERYTHING)}
    return {
        ids[vote.trace]: store.labels.get(vote.key).verdict
        for vote in store.labels.votes([version.key], question)
        if (vote.rater, vote.sample) == (rater.key, sample)
    }


def labels(workspace, *arguments, **options):
    """Each trace's label, or for a failure its status."""
    found = verdicts(workspace, *arguments, **options)
    return {name: verdict.label or verdict.status for name, verdict in found.items()}


def everything_stored(workspace):
    return list(workspace.store._db._connection.iterdump())
