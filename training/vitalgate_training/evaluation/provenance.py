"""What a reader needs in order to repeat an evaluation."""

import shlex
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from vitalgate_training.datasets.dataset import Dataset


def flag_for(keyword: str) -> str:
    return "--set" if keyword == "settings" else f"--{keyword.replace('_', '-')}"


def command_for(paths: Sequence[Path], options: Mapping[str, Any]) -> str:
    """The command line that does what `evaluate` did with these keywords."""
    words = ["vitalgate", "evaluate", *(map(str, paths) if paths else ["DATA"])]
    for name, value in options.items():
        flag = flag_for(name)
        if isinstance(value, Mapping):
            value = [f"{key}={each}" for key, each in value.items()]
        if isinstance(value, bool):
            words += [flag] * value
        elif value is not None:
            for each in map(str, value if isinstance(value, list | tuple) else [value]):
                words += [f"{flag}={each}"] if each.startswith("-") else [flag, each]
    return shlex.join(words)


def facts(command: str, dataset: Dataset, seed: int) -> dict[str, str]:
    return {
        "Command": command,
        "Windows": _windows(dataset),
        "Seed": str(seed),
        "Version": f"vitalgate {metadata.version('vitalgate')}",
        "Date": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    }


def _windows(dataset: Dataset) -> str:
    if (window := dataset.window) is None:
        return "None: each row of the table is one record."
    window_s, hop_s = window.length_s, window.hop_s
    if window.timed:
        size = f"The events of {window_s:g} s, every {hop_s:g} s"
    elif window.events:
        size = f"{window.samples:,} events, every {window.hop:,}"
    else:
        samples = f"{window.samples:,} samples at {window.rate_hz:g} Hz"
        size = f"{window_s:.4g} s ({samples}), every {hop_s:.4g} s"
    return f"{size}, of {', '.join(channel.name for channel in dataset.inputs)}. Each is a row."
