"""Check what a gateway publishes against the schemas in docs/, as a strict consumer would."""

import json
from functools import cache
from pathlib import Path

from jsonschema_rs import Draft202012Validator

SCHEMAS = Path(__file__).parents[2] / "docs" / "schemas"


@cache
def validator(kind):
    return Draft202012Validator(json.loads((SCHEMAS / f"{kind}.json").read_text()))


def _refuse(constant):
    raise ValueError(f"{constant} is not JSON")


def _without_repeats(pairs):
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return found


_STRICT = json.JSONDecoder(parse_constant=_refuse, object_pairs_hook=_without_repeats)


def checked(topic, payload):
    """The body of a message under `vitalgate/`. A kind of topic that has no schema fails."""
    kind = topic.split("/")[2]
    if kind == "status":
        assert payload in (b"online", b"offline", b""), (topic, payload)
        return payload.decode()
    if kind == "state" and not payload:  # it clears the retained one
        return None
    try:
        validator(kind).validate(body := _STRICT.decode(payload.decode()))
    except ValueError as error:
        raise AssertionError(f"{topic} breaks its schema: {payload}\n{error}") from None
    return body
