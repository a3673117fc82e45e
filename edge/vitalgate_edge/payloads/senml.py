"""Resolve a SenML pack (RFC 8428) into a document for each device."""

from functools import lru_cache
from typing import Any

import msgspec

from vitalgate_edge.errors import Refusal

_CBOR_KEYS = {-1: "bver", -2: "bn", -3: "bt", -5: "bv", 0: "n", 2: "v", 3: "vs", 4: "vb", 6: "t"}
_RELATIVE_BELOW_S = 2**28
_VERSION = 10
_MAX_NAME_LENGTH = 256


class _Record(msgspec.Struct, gc=False):
    bver: int = _VERSION
    bn: str | None = None
    bt: float | None = None
    bv: float | None = None
    n: str = ""
    t: float = 0
    v: float | None = None
    vs: str | None = None
    vb: bool | None = None


def resolve(pack: Any, now_s: float) -> list[Any]:
    """Give `{"device": ..., "records": [{"n": ..., "t": ..., "v": ...}]}` for each device.

    A full name's last `:` or `/` divides the device from the channel.
    """
    base_name, base_time_s, base_value = "", 0.0, 0.0
    devices: dict[str, list[dict[str, Any]]] = {}
    for record in _records(pack):
        if record.bver > _VERSION:
            raise Refusal(f"the pack is of a SenML version after {_VERSION}")
        base_name = base_name if record.bn is None else record.bn
        base_time_s = base_time_s if record.bt is None else record.bt
        base_value = base_value if record.bv is None else record.bv
        if len(base_name) + len(record.n) > _MAX_NAME_LENGTH:
            raise Refusal(f"a SenML name is longer than {_MAX_NAME_LENGTH} characters")
        time_s = base_time_s + record.t
        if time_s < _RELATIVE_BELOW_S:
            time_s += now_s
        other = record.vb if record.vs is None else record.vs
        value = other if record.v is None else base_value + record.v
        if value is not None:
            device, channel = _divided(base_name + record.n)
            devices.setdefault(device, []).append({"n": channel, "t": time_s, "v": value})
    return [{"device": device, "records": records} for device, records in devices.items()]


@lru_cache(4096)
def _divided(name: str) -> tuple[str, str]:
    divide = max(name.rfind(":"), name.rfind("/"))
    return name[: max(divide, 0)], name[divide + 1 :]


def _records(pack: Any) -> list[_Record]:
    if not isinstance(pack, list):
        raise Refusal("a SenML pack is a list of records")
    if not {dict}.issuperset(map(type, pack)):
        raise Refusal("a SenML record is an object")
    keys = set().union(*pack)
    if any(isinstance(key, str) and key.endswith("_") for key in keys):
        raise Refusal("a SenML key ending in _ must be understood, and we know none")
    if not {str}.issuperset(map(type, keys)):
        names = {key: key if isinstance(key, str) else _CBOR_KEYS.get(key, "") for key in keys}
        pack = [{names[key]: value for key, value in record.items()} for record in pack]
    try:
        return msgspec.convert(pack, list[_Record])
    except msgspec.ValidationError as error:
        raise Refusal(f"a SenML record is not valid: {error}") from None
