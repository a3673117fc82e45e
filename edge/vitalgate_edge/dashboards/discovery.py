"""The messages that Home Assistant reads. Its templates are constants, so no name becomes code."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec import UNSET, Struct, UnsetType
from msgspec.structs import asdict

from vitalgate_edge.dashboards.freshness import CURRENT_STATUSES, OUTDATED
from vitalgate_edge.messages import Diagnosis
from vitalgate_edge.model.card import Card, Quantity
from vitalgate_edge.model.decision import ANSWERED, ESTIMATE
from vitalgate_edge.model.measures import Measure
from vitalgate_edge.model.rulebook import Rulebook
from vitalgate_edge.topics import output_topic

_NO_ANSWERS = tuple(status for status in CURRENT_STATUSES if status not in ANSWERED)
# Home Assistant reads these as "no state", and a state holds at most 255 characters.
_RESERVED = ("", "None", "unknown", "unavailable", *_NO_ANSWERS)
_MAX_LABEL_LENGTH = 240
_TOO_OLD = "the newest diagnosis does not describe the present"


class Current(Struct):
    """What Home Assistant shows of a wearer: sent on a change, and then every `refresh_s`."""

    diagnosis: str
    """The label, or the status where there is no answer."""
    status: str
    """That of the newest diagnosis, or `outdated` if it is too old to describe the present."""
    probability: float | None
    alarm: Literal[0, 1] | None
    """Null where there is neither an open episode nor an answer."""
    alarms: str
    """The names of the rules that are on, joined by `|`."""
    reason: str | None
    """Why there is no answer."""
    measures: dict[str, float | None]
    """By name, and null where unknown. In JSON these are keys of the message itself."""
    value: float | UnsetType | None = UNSET
    """With `low` and `high`, only for a model of a number. Its label is its side of the limits."""
    low: float | UnsetType | None = UNSET
    high: float | UnsetType | None = UNSET


class Shown(NamedTuple):
    """What a model's answers hold, and so which entities its wearers have."""

    labels: dict[str, str]
    measures: tuple[Measure, ...] = ()
    quantity: Quantity | None = None

    @classmethod
    def of(cls, card: Card, book: Rulebook) -> Self:
        quantity = card.quantity or None
        measures = [m for m in book.measures.values() if not (quantity and quantity.name == m.name)]
        return cls(shown_labels(card.labels), tuple(measures), quantity)


def shown_labels(classes: Sequence[str]) -> dict[str, str]:
    """Each class as a state. If any would be misread, all get their index, as in `None (0)`."""
    shown = [name[:_MAX_LABEL_LENGTH].strip() for name in classes]
    if len({*shown, *_RESERVED}) < len(shown) + len(_RESERVED):
        shown = [f"{name} ({index})".strip() for index, name in enumerate(shown)]
    return dict(zip(classes, shown, strict=True))


def current(latest: Diagnosis, status: str, shown: Shown) -> bytes:
    if status in ANSWERED and shown.labels and latest.label not in shown.labels:
        status = OUTDATED  # the answer of an earlier model, with other classes
    is_answer, is_old = status in ANSWERED, status == OUTDATED
    reason = _TOO_OLD if is_old else latest.reason
    found = Current(
        shown.labels.get(latest.label, status) if is_answer else status,
        status,
        latest.probability if is_answer else None,
        latest.alarm if is_answer else latest.alarm or None,
        latest.alarms[:_MAX_LABEL_LENGTH],
        reason and reason[:_MAX_LABEL_LENGTH],
        {_key(name): None if is_old else value for name, value in latest.measures.items()},
    )
    for key in ESTIMATE if shown.quantity else ():
        setattr(found, key, latest.by_class.get(key) if is_answer else None)
    keys = {key: value for key, value in asdict(found).items() if value is not UNSET}
    keys |= keys.pop("measures")
    return msgspec.json.encode(keys)


def _key(measure: str) -> str:
    """A measure's own name, where a template can hold that as it is."""
    is_taken = measure in Current.__struct_fields__ or hasattr(dict, measure)
    if re.fullmatch("[a-z][a-z0-9_]{0,63}", measure) and not is_taken:
        return measure
    return f"measure_{hashlib.sha256(measure.encode()).hexdigest()[:12]}"


def current_topic(gateway: str, stream: str, device: str) -> str:
    return output_topic(gateway, "current", stream, device)


def identifier(gateway: str, stream: str, device: str) -> str:
    """Ids may hold only `[a-zA-Z0-9_-]`, and cleaning names would let two wearers collide."""
    digest = hashlib.sha256(current_topic(gateway, stream, device).encode())
    return f"vitalgate_{digest.hexdigest()[:32]}"


def _measurement(
    key: str, name: str, unit: str | None, decimals: int, icon: str
) -> dict[str, object]:
    return {
        "platform": "sensor",
        "name": name,
        **({"unit_of_measurement": unit} if unit else {}),
        "state_class": "measurement",
        "suggested_display_precision": decimals,
        "icon": icon,
        "value_template": f"{{{{ value_json.{key} }}}}",
    }


def platforms(shown: Shown) -> dict[str, str]:
    """The platform of each entity, by its key."""
    return {key: str(entity["platform"]) for key, entity in _entities(shown).items()}


def _entities(shown: Shown) -> dict[str, dict[str, object]]:
    entities: dict[str, dict[str, object]] = {
        # A value missing from `options` would leave the one before it on show, as if fresh.
        "diagnosis": {
            "platform": "sensor",
            "device_class": "enum",
            "options": [*shown.labels.values(), *_NO_ANSWERS],
            "icon": "mdi:stethoscope",
            "value_template": "{{ value_json.diagnosis }}",
        },
        "probability": {
            "platform": "sensor",
            "unit_of_measurement": "%",
            "suggested_display_precision": 0,
            "icon": "mdi:gauge",
            "value_template": (
                "{{ None if value_json.probability is none"
                " else (100 * value_json.probability) | round(1) }}"
            ),
        },
        "alarm": {
            "platform": "binary_sensor",
            "device_class": "problem",
            "payload_on": "1",
            "payload_off": "0",
            "value_template": "{{ value_json.alarm }}",
        },
        "alarms": {
            "platform": "sensor",
            "icon": "mdi:alarm-light-outline",
            "value_template": "{{ value_json.alarms or 'none' }}",
        },
        "status": {
            "platform": "sensor",
            "device_class": "enum",
            "options": CURRENT_STATUSES,
            "icon": "mdi:signal",
            "value_template": "{{ value_json.status }}",
        },
        "reason": {
            "platform": "sensor",
            "icon": "mdi:help-circle-outline",
            "value_template": "{{ value_json.reason }}",
        },
    }
    for m in shown.measures:
        key = _key(m.name)
        entities[key] = _measurement(key, m.title or m.name, m.unit, m.decimals, "mdi:pulse")
    if shown.quantity or not shown.labels:
        del entities["diagnosis"], entities["probability"]
    if quantity := shown.quantity:
        for key in ESTIMATE:
            entities[key] = _measurement(
                key, key.title(), quantity.unit, quantity.decimals, "mdi:gauge"
            )
    return entities


def describe(
    gateway: str,
    stream: str,
    device: str,
    shown: Shown,
    refresh_s: int,
    ever_announced: Mapping[str, str] | None = None,
) -> bytes:
    """One wearer's discovery message. `ever_announced` holds the `platforms` of earlier models.

    Home Assistant keeps an entity that is merely left out. A bare `platform` removes it.
    """
    stubs = {key: {"platform": platform} for key, platform in (ever_announced or {}).items()}
    wearer = identifier(gateway, stream, device)
    expiry = {"expire_after": 3 * refresh_s}
    components = {
        key: {"name": key.title(), "unique_id": f"{wearer}_{key}", **entity, **expiry}
        for key, entity in _entities(shown).items()
    }
    return msgspec.json.encode(
        {
            "device": {
                "identifiers": [wearer],
                "name": f"{device} ({stream})",
                "manufacturer": "vitalgate",
                "model": f"{stream} on {gateway}",
            },
            "origin": {"name": "vitalgate"},
            "availability_topic": output_topic(gateway, "status"),
            "state_topic": current_topic(gateway, stream, device),
            "qos": 1,
            "components": stubs | components,
        }
    )
