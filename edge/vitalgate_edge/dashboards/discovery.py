"""The messages that Home Assistant reads. Its templates are constants, so no name becomes code."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec import UNSET, Struct, UnsetType

from vitalgate_edge.dashboards.freshness import CURRENT_STATUSES, OUTDATED
from vitalgate_edge.messages import Diagnosis
from vitalgate_edge.model.card import Card, Quantity
from vitalgate_edge.model.decision import ANSWERED, ESTIMATE
from vitalgate_edge.topics import output_topic

_NO_ANSWERS = tuple(status for status in CURRENT_STATUSES if status not in ANSWERED)
# Home Assistant reads these as "no state", and a state holds at most 255 characters.
_RESERVED = ("", "None", "unknown", "unavailable", *_NO_ANSWERS)
_MAX_LABEL_LENGTH = 240
_TOO_OLD = "the newest diagnosis does not describe the present"
_HEART = {"heart_rate_bpm": ("Heart rate", "bpm"), "rmssd_ms": ("RMSSD", "ms")}


class Current(Struct):
    """What Home Assistant shows of a wearer: sent on a change, and then every `refresh_s`."""

    diagnosis: str
    """The label, or the status where there is no answer."""
    status: str
    """That of the newest diagnosis, or `outdated` if it is too old to describe the present."""
    probability: float | None
    alarm: Literal[0, 1] | None
    """Null where there is neither an open episode nor an answer."""
    reason: str | None
    """Why there is no answer."""
    heart_rate_bpm: float | None
    rmssd_ms: float | None
    value: float | UnsetType | None = UNSET
    """With `low` and `high`, only for a model of a number. Its label is its side of the limits."""
    low: float | UnsetType | None = UNSET
    high: float | UnsetType | None = UNSET


class Shown(NamedTuple):
    """What a model's answers hold, and so which entities its wearers have."""

    labels: dict[str, str]
    reads_heartbeats: bool = False
    quantity: Quantity | None = None

    @classmethod
    def of(cls, card: Card) -> Self:
        heart = any(column.signal or column.interval_s for column in card.inputs)
        return cls(shown_labels(card.labels), heart, card.quantity or None)


def shown_labels(classes: Sequence[str]) -> dict[str, str]:
    """Each class as a state. If any would be misread, all get their index, as in `None (0)`."""
    shown = [name[:_MAX_LABEL_LENGTH].strip() for name in classes]
    if len({*shown, *_RESERVED}) < len(shown) + len(_RESERVED):
        shown = [f"{name} ({index})".strip() for index, name in enumerate(shown)]
    return dict(zip(classes, shown, strict=True))


def current(latest: Diagnosis, status: str, shown: Shown) -> Current:
    found = _current(latest, status, shown.labels)
    for key in ESTIMATE if shown.quantity else ():
        setattr(found, key, latest.by_class.get(key) if found.status in ANSWERED else None)
    return found


def _current(latest: Diagnosis, status: str, labels: dict[str, str]) -> Current:
    if status in ANSWERED and latest.label not in labels:
        status = OUTDATED  # the answer of an earlier model, with other classes
    if status == OUTDATED:
        return Current(status, status, None, latest.alarm or None, _TOO_OLD, None, None)
    heart = latest.heart_rate_bpm, latest.rmssd_ms
    if status in ANSWERED:
        return Current(labels[latest.label], status, latest.probability, latest.alarm, None, *heart)
    reason = latest.reason and latest.reason[:_MAX_LABEL_LENGTH]
    return Current(status, status, None, latest.alarm or None, reason, *heart)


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
    for key, (name, unit) in _HEART.items() if shown.reads_heartbeats else ():
        entities[key] = _measurement(key, name, unit, 0, "mdi:heart-pulse")
    if quantity := shown.quantity:
        del entities["diagnosis"], entities["probability"]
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
