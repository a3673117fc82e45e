"""JSON Schemas of what a gateway publishes, made from its own types."""

import argparse
import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from vitalgate_edge.dashboards.discovery import Current
from vitalgate_edge.messages import (
    Diagnosis,
    EpisodeEvent,
    Health,
    Instance,
    Rejected,
    Review,
    State,
    UpdateOutcome,
)
from vitalgate_edge.model.measures import IN_EVERY_DIAGNOSIS, USUAL, Measure

# By the level that follows the gateway's name in a topic. `status` is a bare word, not JSON.
MESSAGES: dict[str, type[Struct]] = {
    "diagnosis": Diagnosis,
    "state": State,
    "episode": EpisodeEvent,
    "review": Review,
    "rejected": Rejected,
    "health": Health,
    "instance": Instance,
    "update": UpdateOutcome,
    "current": Current,
}
_CLASS_PROBABILITY = {
    "description": "The probability of the class that the key names; null with no answer.",
    "type": ["number", "null"],
    "minimum": 0,
    "maximum": 1,
}
_CLASS_KEYS = ["label", "label_index", "probability"]
_ESTIMATE = {
    key: {"description": f"{what}; null with no answer.", "type": ["number", "null"]}
    for key, what in {
        "value": "For a model of a number, its estimate, in place of the label and probabilities",
        "low": "The low end of the estimate's interval",
        "high": "The high end of the estimate's interval",
    }.items()
}


def schema_of(message: type[Struct]) -> dict[str, Any]:
    _, definitions = msgspec.json.schema_components([message])
    schema = definitions.pop(message.__name__)
    for field, description in _field_docstrings(message):
        schema["properties"][field]["description"] = description
    other_keys: object = False
    if schema["properties"].pop("measures", None):
        schema["required"].remove("measures")
        schema["required"] += IN_EVERY_DIAGNOSIS
        schema["properties"] |= {name: _measure(one.measure) for name, one in USUAL.items()}
        other_keys = {"description": "Any other measure.", "type": ["number", "null"]}
    if issubclass(message, Diagnosis):
        del schema["properties"]["by_class"]
        schema["required"].remove("by_class")
        schema["patternProperties"] = {"^p_": _CLASS_PROBABILITY}
        schema["properties"] |= _ESTIMATE
        schema["required"] = [key for key in schema["required"] if key not in _CLASS_KEYS]
        schema["anyOf"] = [{"required": _CLASS_KEYS}, {"required": list(_ESTIMATE)}]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "additionalProperties": other_keys,
        **({"$defs": definitions} if definitions else {}),
    }


def _measure(measure: Measure) -> dict[str, Any]:
    description = f"{measure.title}, in {measure.unit}; null where it is not known."
    return {"description": description, "type": ["number", "null"]}


def _field_docstrings(message: type[Struct]) -> Iterator[tuple[str, str]]:
    """Python keeps these only in the source."""
    (definition,) = ast.parse(inspect.getsource(message)).body
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(ast.Name(field)), ast.Expr(ast.Constant(str(text))):
                yield field, " ".join(text.split())


def write_schemas(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for kind, message in MESSAGES.items():
        (folder / f"{kind}.json").write_text(json.dumps(schema_of(message), indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_schemas(parser.parse_args().folder)
