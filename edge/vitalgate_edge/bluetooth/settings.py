"""All that a bridge needs of a config."""

from collections.abc import Callable, Iterable
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from vitalgate_edge.config import BrokerConfig, Config, StreamConfig
from vitalgate_edge.config.addons import BluetoothConfig, Signal
from vitalgate_edge.config.mapping import Mapping

PRESET = "bluetooth"
_SIGNAL_OF: dict[str, Signal] = {"ecg": "ecg", "ppg": "ppg", **{f"acc_{a}": "acc" for a in "xyz"}}


class Settings(Struct, frozen=True):
    name: str
    state_dir: Path
    broker: BrokerConfig
    bluetooth: BluetoothConfig
    """Its `signals` are filled in."""

    @classmethod
    def of(cls, config: Config, inputs_of: Callable[[str], Iterable[str]]) -> "Settings":
        """`inputs_of` names a stream's inputs. It is asked only of streams that read us."""
        bluetooth = config.bluetooth or BluetoothConfig()
        if bluetooth.signals is None:
            paths = {
                _path(source, name)
                for stream, table in config.streams.items()
                for source in bluetooth_sources(table)
                for name in inputs_of(stream)
                if len(table.sources) < 2 or name in (source.channels or {})
            }
            signals = sorted({_SIGNAL_OF[path] for path in paths & _SIGNAL_OF.keys()})
            bluetooth = replace(bluetooth, signals=tuple(signals))
        return cls(config.gateway.name, config.gateway.state_dir, config.broker, bluetooth)

    def encode(self) -> bytes:
        return msgspec.json.encode(self, enc_hook=str)

    @classmethod
    def decode(cls, line: bytes) -> "Settings":
        return msgspec.json.decode(line, type=cls, dec_hook=lambda _, path: Path(path))


def bluetooth_sources(stream: StreamConfig) -> list[Mapping]:
    sources = [source.over(stream) for source in stream.sources] or [stream]
    return [source for source in sources if source.preset == PRESET]


def _path(source: Mapping, name: str) -> str:
    channel = (source.channels or {}).get(name, name)
    return channel if isinstance(channel, str) else channel.path or name
