"""JSON Schemas of a rubric and of `tracejury.toml`, for editors.

Keys and types come from the pydantic models, and descriptions from the manual's tables of keys. A
schema accepts whatever tracejury does. It knows most rules on one key, and few that relate several.
"""

import re
import tomllib
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from tests.docs.blocks import ROOT
from tracejury.core.config import ConfigOutline, load_backend
from tracejury.core.plugins import BACKENDS
from tracejury.core.records import RESERVED_RATERS
from tracejury.core.rubric import NAME, Rubric

Schema = dict[str, Any]

_DRAFT = "http://json-schema.org/draft-07/schema#"  # Taplo reads no later one
_LABEL: Schema = {"type": ["string", "integer"]}
_LABELS: Schema = {"type": ["string", "integer", "array"], "items": _LABEL}


class _ForToml(GenerateJsonSchema):
    """TOML has no null, so an optional key is only left out."""

    def nullable_schema(self, schema: Any) -> Schema:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> Schema:
        if schema.get("default") in (None, "", [], {}):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def rubric_schema() -> Schema:
    schema = _schema_of(Rubric)
    definitions = schema.pop("$defs")
    question, example = definitions["Question"], definitions["Example"]
    name = {"pattern": f"^{NAME.pattern}$"}
    schema["properties"]["name"] |= name
    schema["properties"]["questions"] |= {"minProperties": 1, "propertyNames": name}

    # What the models' validators accept or demand, beyond the fields' types.
    keys = question["properties"]
    keys["positive"] |= {"items": _LABEL, "minItems": 1}
    keys["when"]["additionalProperties"] = _LABELS
    keys["windows"]["anyOf"][0]["items"] = _LABEL
    keys["scale"] |= {"minItems": 2, "maxItems": 2}
    keys["first_tokens"]["minimum"] = 1
    question["if"] = {"required": ["scale"]}
    question["else"] = {"required": ["labels"], "properties": {"labels": {"minProperties": 2}}}
    example["properties"]["labels"]["additionalProperties"] = _LABELS

    for each in (schema, question):
        _describe(each, "rubrics.md")
    return {"$schema": _DRAFT, **schema, "title": "A tracejury rubric", "definitions": definitions}


def config_schema() -> Schema:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    backends = {name: _backend_schema(name) for name in project["entry-points"][BACKENDS]}
    # An editor offers the keys that are listed here, and checks them by the backend's own schema.
    offered: Schema = {key: {} for each in backends.values() for key in each["properties"]}
    model = {
        "type": "object",
        "required": ["backend"],
        "properties": offered | {"backend": {"enum": list(backends)}},
        "allOf": [
            {
                "if": {"required": ["backend"], "properties": {"backend": {"const": name}}},
                "then": {"$ref": f"#/definitions/{name}"},
            }
            for name in backends
        ],
    }
    _describe(model, "models.md")
    schema = _schema_of(ConfigOutline)
    schema["properties"]["reference"]["description"] = "The default --reference, else people."
    schema["properties"]["models"] |= {
        "propertyNames": {"not": {"enum": sorted(RESERVED_RATERS)}},
        "additionalProperties": model,
    }
    return {"$schema": _DRAFT, **schema, "title": "tracejury.toml", "definitions": backends}


def _backend_schema(name: str) -> Schema:
    config = load_backend(name).config
    schema, accepted = _schema_of(config), config.accepted_keys()
    keys = {key: each for key, each in schema["properties"].items() if key in accepted}
    if keys.get("base_url", {}).get("type") == "array":
        keys["base_url"]["type"] = ["string", "array"]
    if "api_key_env" in keys:
        keys["api_key_env"]["pattern"] = r"^[A-Za-z_]\w*$"
    if "price_input" in keys:
        schema["dependencies"] = {"price_input": ["price_output"], "price_output": ["price_input"]}
    return schema | {"title": name, "properties": keys}


def _schema_of(model: type[BaseModel]) -> Schema:
    """Without the class's docstring, which is for contributors."""
    schema = model.model_json_schema(
        ref_template="#/definitions/{model}", schema_generator=_ForToml
    )
    schema.pop("description", None)
    return schema


def _describe(schema: Schema, page: str) -> None:
    """Gives each key the plain text of its row in the page's tables of keys."""
    meanings = {}
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for table in re.findall(r"(?m)^\| Key .*\n((?:\|.*\n)+)", text):
        for keys, meaning in re.findall(r"(?m)^\| (.+?) \| (.+) \|$", table):
            plain = re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", meaning)
            meanings |= dict.fromkeys(re.findall(r"`(\w+)`", keys), plain)
    for key, each in schema["properties"].items():
        if key not in meanings:
            raise LookupError(f"docs/{page} has no row for the key {key}; add one")
        each["description"] = meanings[key]
