"""From a researcher's files to a `Dataset`, for training a model or for running one."""

from collections.abc import Iterator
from pathlib import Path

from vitalgate_edge.errors import UserError
from vitalgate_edge.model.card import Card
from vitalgate_training.datasets import records, windows
from vitalgate_training.datasets.dataset import Dataset
from vitalgate_training.readers.clock import running_clock
from vitalgate_training.readers.options import DataOptions
from vitalgate_training.readers.recordings import holds_signals
from vitalgate_training.readers.tables import read_table

__all__ = ["DataOptions", "load_for_model", "load_for_training", "stream_for_model"]

_MIN_SAMPLES = 500
_HOW_TO_CUT = "give windows, as in `--window 4s --hop 1s`, or `--window 64` for RR intervals"


def load_for_training(path: str | Path, options: DataOptions | None = None) -> Dataset:
    """The labelled, usable records or windows, with a full description of the inputs."""
    path, options = Path(path), options or DataOptions()
    if options.window is not None:
        return windows.for_training(path, options)
    if holds_signals(path):
        raise UserError(f"{path} holds recordings; {_HOW_TO_CUT}")
    if options.hop is not None or options.rate is not None:
        raise UserError("--hop and --rate are for recordings, and need --window")
    table = read_table(path, options).where(options.where)
    # Neighbouring samples on both sides of a split would make any score meaningless.
    clock = running_clock(table, options) if len(table) >= _MIN_SAMPLES else None
    settled = table.names.select([*options.ignore, *options.keep], "--ignore and --keep")
    if clock is not None and clock not in settled:
        raise UserError(
            f"{path} looks like a recording; {_HOW_TO_CUT}. If each row is a case of its own, "
            f"give --ignore {table.names[clock]!r}, or --keep"
        )
    return records.for_training(table, options)


def load_for_model(path: str | Path, card: Card, options: DataOptions | None = None) -> Dataset:
    """Every record or window, as the model takes it, with labels where the data has them."""
    if card.window is not None:
        return windows.for_model(Path(path), card, options or DataOptions())
    return next(stream_for_model(path, card, options))


def stream_for_model(
    path: str | Path, card: Card, options: DataOptions | None = None
) -> Iterator[Dataset]:
    """The same in parts of bounded size, and with a window of NaN for each gap in a recording."""
    path, options = Path(path), options or DataOptions()
    if card.window is not None:
        yield from windows.stream_for_model(path, card, options)
    elif holds_signals(path):
        raise UserError(f"{path} holds recordings, and this model takes the rows of a table")
    else:
        table = read_table(path, options, [column.name for column in card.inputs])
        yield records.for_model(table.where(options.where), card, options)
