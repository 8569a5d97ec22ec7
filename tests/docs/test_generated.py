"""The reference of commands and the schemas are current, and the schemas agree with tracejury."""

import json
import re
import tomllib

import pytest
from jsonschema import Draft7Validator

from tests.docs.blocks import PAGES, ROOT
from tests.docs.generate import GENERATED
from tracejury.core.config import Config
from tracejury.core.rubric import Rubric, parse_rubric
from tracejury.core.toml import TomlError, parse_toml
from tracejury.core.workspace import Workspace

STARTER = ROOT / "tracejury/core/starter"
SCHEMAS = {Rubric: STARTER / "schemas/rubric.json", Config: STARTER / "schemas/config.json"}
RUBRIC = (STARTER / "rubrics/refusal.toml").read_text()
CONFIG = (STARTER / "tracejury.toml").read_text()


@pytest.mark.parametrize("name", GENERATED)
def test_it_is_current(name):
    is_current = (ROOT / name).read_text(encoding="utf-8") == GENERATED[name]()
    assert is_current, f"{name} is stale; run `make docs`"


def complaints(text, schema_file):
    schema = json.loads(schema_file.read_bytes())
    Draft7Validator.check_schema(schema)
    return [error.message for error in Draft7Validator(schema).iter_errors(tomllib.loads(text))]


def valid_files():
    for file in sorted(STARTER.glob("rubrics/*.toml")):
        yield pytest.param(Rubric, file.read_text(), id=file.name)
    yield pytest.param(Config, CONFIG, id="tracejury.toml")
    yield pytest.param(Config, re.sub(r"(?m)^# (\w+ = )", r"\1", CONFIG), id="uncommented")
    for name, page in PAGES.items():
        for block in re.findall(r"(?s)```toml\n(.*?)```", page.read_text()):
            if "[questions." in block:
                yield pytest.param(Rubric, block, id=name)
            elif block.startswith("[models."):
                yield pytest.param(Config, block, id=name)
    numbers = """
        name = "numbers"
        examples = [{ answer = "Fine.", labels = { score = 2 } }]
        questions.score = { ask = "How good?", reads = ["answer", "actions"], scale = [1, 3] }
        questions.b = { ask = "Why?", reads = "answer", scale = [0, 1], when = { score = [1, 2] } }
    """
    yield pytest.param(Rubric, numbers, id="numbers")


@pytest.mark.parametrize(("shape", "text"), list(valid_files()))
def test_what_tracejury_accepts_is_valid(shape, text):
    parse_toml(text, shape, "file")
    assert complaints(text, SCHEMAS[shape]) == []


@pytest.mark.parametrize(
    ("shape", "old", "new"),
    [
        (Rubric, "instructions =", "instruction ="),
        (Rubric, 'name = "refusal"', 'name = "my rubric"'),
        (Rubric, "[questions.refused]", "[question.refused]"),
        (Rubric, "ask =", "# ask ="),
        (Rubric, 'reads = "answer"', 'reads = "response"'),
        (Rubric, "labels =", "# labels ="),
        (Rubric, "labels =", 'labels = ["Yes", "No"] #'),
        (Rubric, 'positive = ["Yes"]', 'positive = "Yes"'),
        (Rubric, 'positive = ["Yes"]', "positive = []"),
        (Rubric, 'evidence = "quotes"', 'evidence = "quote"'),
        (Rubric, 'evidence = "quotes"', "scale = 10"),
        (Config, "[models.gpt]", "[model.gpt]"),
        (Config, "[models.gpt]", "[models.jury]"),
        (Config, 'backend = "openai"', 'backend = "opnai"'),
        (Config, 'backend = "openai"', ""),
        (Config, 'model = "gpt-5.4-mini"', ""),
        (Config, "api_key_env =", "api_key ="),
        (Config, '"OPENAI_API_KEY"', '"sk-not-a-variable"'),
        (Config, "concurrency = 32", 'concurrency = "32"'),
        (Config, "concurrency = 32", "tensor_parallel = 2"),
        (Config, "concurrency = 32", "price_input = 1"),
        (Config, "top_p = 0.95", "top_p = 95"),
    ],
)
def test_a_typical_mistake_is_not(shape, old, new):
    text = {Rubric: RUBRIC, Config: CONFIG}[shape].replace(old, new)
    with pytest.raises(TomlError):
        parse_toml(text, shape, "file")
    assert complaints(text, SCHEMAS[shape])


def test_a_schema_line_makes_no_new_version():
    marked = f"#:schema ../.schemas/rubric.json\n{RUBRIC}"
    assert parse_rubric(marked, "refusal").content == parse_rubric(RUBRIC, "refusal").content


def test_init_gives_each_file_its_current_schema(workspace):
    root = workspace.path
    (root / ".schemas/rubric.json").write_text("{}")  # as of an earlier release
    with Workspace.create(root):
        rules = tomllib.loads((root / ".taplo.toml").read_text())["rule"]
    found = {
        file: (root / rule["schema"]["path"]).read_bytes()
        for rule in rules
        for pattern in rule["include"]
        for file in root.glob(pattern)
    }
    rubrics = dict.fromkeys(root.glob("rubrics/*.toml"), SCHEMAS[Rubric].read_bytes())
    assert found == rubrics | {root / "tracejury.toml": SCHEMAS[Config].read_bytes()}
