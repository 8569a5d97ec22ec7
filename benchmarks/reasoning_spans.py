"""Probes SmolLM2 for backtracking or uncertainty against deduction, on public R1 traces.

Run as `python -m benchmarks.reasoning_spans [TRACES]`. The spans were marked by an LLM for Venhoff
et al. (cvenhoff/steering-thinking-llms). A question's three traces are one group.
"""

import json
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.targets import check, finish
from tracejury.cli.probe import show_probe
from tracejury.core.records import Trace
from tracejury.core.store.traces import split_of
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.curation import CueCounter, has_cue
from tracejury.datasets.exports.span_classes import LabelledSpan
from tracejury.datasets.exports.spans import Dataset
from tracejury.judge.evidence import locate
from tracejury.probing.material import ProbeData
from tracejury.probing.training import Recipe, train_probe

DATA = Path(__file__).resolve().parents[2] / "shared/data/reasoning-spans"
CLASSES = {"backtracking": True, "uncertainty-estimation": True, "deduction": False}
_TAGGED = re.compile(r'\["?(?:\d+\. )?([a-z-]{8,})"?\](.*?)\["end-section"\]', re.DOTALL)


def tagged_traces():
    """Each trace that has spans of the two classes, with them; question by question."""
    found = []
    for file in sorted(DATA.glob("*.json")):
        for number, row in enumerate(json.loads(file.read_bytes())):
            names = {"set": file.stem, "model": file.stem, "group": f"question-{number}"}
            trace = Trace(id=str(number), reasoning=row["thinking_process"], **names)
            spans = [
                (span, CLASSES[tag])
                for tag, quote in _TAGGED.findall(row["annotated_response"])
                if tag in CLASSES
                for span in locate([quote.strip()], trace, "reasoning").spans
                if not span.flags
            ]
            found += [(trace, spans)] if spans else []
    return sorted(found, key=lambda pair: int(pair[0].id))


def main(count=300):
    rows = [
        (trace, span, positive, trace.reasoning[span.start : span.end])
        for trace, spans in tagged_traces()[:count]
        for span, positive in spans
    ]
    counter = CueCounter()
    for trace, _, positive, text in rows:
        counter.add([text] * (split_of(trace.group) == "train"), positive)
    cues = counter.cues()
    examples = [
        LabelledSpan(
            trace=trace,
            span=span,
            positive=positive,
            split=split_of(trace.group),
            gold="",
            quality="majority",
            by_people=False,
            hard_negative=not positive and has_cue(text, cues),
        )
        for trace, span, positive, text in rows
    ]
    material = ProbeData(Dataset("reasoning-spans@1", "doubt", examples))
    with tempfile.TemporaryDirectory() as folder, Workspace.create(folder) as workspace:
        probe = train_probe(workspace, "smol", material, recipe=Recipe())
    show_probe(probe)
    print("Cues:", ", ".join(cues))
    print("layer, dev AUROC, dev balanced accuracy")
    for layer in probe.layers:
        print(f"{layer.layer:5} {layer.auroc:.3f} {layer.accuracy:.3f}")
    shuffled = next(each for each in probe.controls if each.name == "shuffled labels")
    check("AUROC with shuffled labels", shuffled.auroc.value, least=0.45, most=0.55, form=".3f")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
    finish()
