"""Everything that a workspace holds, as JSON values, read the way that the commands read it."""

import hashlib
import io
import json
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from zipfile import ZipFile

from tracejury.annotate.rubrics.comparison import past_comparisons
from tracejury.api.loaded_judge import load_judge as load_exported
from tracejury.cli.main import run
from tracejury.core.records import Selection
from tracejury.core.workspace import Workspace
from tracejury.datasets.exports.spans import read_spans
from tracejury.learning.storage import load_judge
from tracejury.probing.probe import load_probe, probe_names
from tracejury.steering.observation import OBSERVATIONS
from tracejury.steering.results import RESULTS, SCANS

FOLDER = Path(__file__).parent
ARCHIVES = sorted(FOLDER.glob("*.zip"))
RUBRIC = ("--rubric", "awareness")
QUESTION = "evaluation_awareness"


def new_file(suffix):
    """This version's file. One that exists may have been released, so it is never written again."""
    file = FOLDER / f"{version('tracejury')}{suffix}"
    if file.exists():
        raise SystemExit(f"{file.name} exists; set a new version, and run `make install`")
    return file


def unpack(archive, folder):
    """Returns the workspace's folder, and what its release read from it."""
    with ZipFile(archive) as packed:
        packed.extractall(folder)
    return folder / "workspace", json.loads((folder / "contents.json").read_bytes())


def command(root, *arguments, code=0):
    with redirect_stdout(io.StringIO()) as out:
        ended = run(["-C", str(root), *map(str, arguments), "--json"])
    assert ended == code, out.getvalue()
    return json.loads(out.getvalue())


def contents(root):
    with Workspace(root) as workspace:
        found = _stored(workspace.store) | _saved(workspace)
    found["status"] = command(root, "status")
    for stale in found["status"]["stale_results"]:
        del stale["path"]  # it is where the workspace was unpacked
    found["agreement"] = command(root, "agreement", *RUBRIC)["pairs"]
    found["rates"] = command(root, "rates", *RUBRIC, "--by", "variant")["rates"]
    found["log"] = command(root, "log")["operations"]
    if (root / "rubrics/kinds.toml").exists():
        found["kinds"] = command(root, "rates", "--rubric", "kinds", "--set", "agents")["rates"]
    if (root / "judge").exists():
        found["judge"] = asdict(load_exported(root / "judge").manifest)
    return json.loads(json.dumps(found))


def _stored(store):
    rows = list(store.traces.rows(Selection(tuple(each.name for each in store.traces.sets()))))
    labels = [label for row in rows for label in store.labels.history(row.key)]
    versions = [v for name in sorted(store.rubrics.names()) for v in store.rubrics.versions(name)]
    hashes = store.raters.fingerprint_hashes()
    return {
        "traces": [asdict(store.traces.get(row.key)) | {"split": row.split} for row in rows],
        "labels": [asdict(x) | {"current": store.labels.in_slot(x).key == x.key} for x in labels],
        "rubrics": [
            {
                "version": str(version),
                "rubric": version.rubric.model_dump(),
                "carried": {
                    name: store.rubrics.lineage(version, name).carried
                    for name in version.rubric.questions
                },
            }
            for version in versions
        ],
        "raters": [
            asdict(r) | {"fingerprint": hashes[key]} for key, r in store.raters.all().items()
        ],
        "batches": [
            asdict(batch)
            | {
                "members": sorted(store.batches.population(batch)),
                "queue": store.batches.queue(batch),
            }
            for batch in store.batches.all()
        ],
        "thresholds": [
            {"rubric": str(version), "question": name, "rater": rater, "value": value}
            for version in versions
            for name in version.rubric.questions
            for rater, value in store.tuning.thresholds(version.key, name).items()
        ],
    }


def _saved(workspace):
    probes = [load_probe(workspace, name) for name in probe_names(workspace)]
    return {
        "probes": [
            {"manifest": asdict(probe.manifest), "layers": list(map(_weights, probe.layers))}
            for probe in probes
        ],
        "experiments": list(map(asdict, RESULTS.load_all(workspace))),
        "observations": list(map(asdict, OBSERVATIONS.load_all(workspace))),
        "comparisons": list(map(asdict, past_comparisons(workspace, "awareness"))),
        "spans": asdict(replace(read_spans(workspace.path / "spans"), whole=None)),
        "scans": list(map(asdict, SCANS.load_all(workspace))),
        "learned": [
            asdict(load_judge(workspace, f"learned:{folder.name}").manifest)
            for folder in sorted(workspace.artifacts.glob("learned/*"))
        ],
    }


def _weights(layer):
    arrays = layer.weight.tobytes() + layer.direction.tobytes()
    return {"bias": layer.bias, "arrays": hashlib.sha256(arrays).hexdigest()}
