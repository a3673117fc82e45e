"""EDF, EDF+ and BDF: channels at their own rates, and annotations as labels."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import edfio

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.names import Names
from vitalgate_training.readers.recording import (
    Episodes,
    EvenChannel,
    Recording,
    Request,
    group_channels,
)


def read_edf(path: Path, name: str, request: Request) -> Recording:
    try:
        with warnings.catch_warnings():
            # edfio only warns of a file that is cut short, or whose values it cannot scale.
            warnings.simplefilter("error", UserWarning)
            return _read(path, name, request)
    except UserError:
        raise
    except (ValueError, ArithmeticError, LookupError, OSError, UserWarning) as error:
        raise UserError(f"cannot read {path} as EDF: {error}") from None


def _read(path: Path, name: str, request: Request) -> Recording:
    read = edfio.read_bdf if path.suffix.lower() == ".bdf" else edfio.read_edf
    file = read(path, header_encoding="latin-1")
    if not file.is_continuous:
        raise UserError(f"{path} is EDF+D with breaks in time; save each stretch as its own file")
    signals = file.signals
    names = Names([signal.label for signal in signals], str(path), "channel")
    names = names.renamed(request.options.rename)
    channels = [
        EvenChannel(
            names[i],
            signals[i].physical_dimension,
            signals[i].sampling_frequency,
            signals[i].data.astype("float32"),
        )
        for i in request.pick(names, range(len(signals)))
    ]
    return Recording(name, group_channels(channels), None, _episodes(file.annotations))


def _episodes(annotations: Sequence[edfio.EdfAnnotation]) -> Episodes | None:
    """Annotations with a duration label it. If none has one, each lasts until the next."""
    spans = [mark for mark in annotations if mark.duration] or annotations
    changes: list[tuple[float, str]] = []
    # Where two overlap, the later start wins, and the earlier one resumes after it.
    running: list[tuple[float, str]] = []
    for onset_s, duration_s, text in [*spans, (float("inf"), None, "")]:
        while running and running[-1][0] <= onset_s:
            end_s = running.pop()[0]
            running = [span for span in running if span[0] > end_s]
            changes.append((end_s, running[-1][1] if running else ""))
        changes.append((onset_s, text))
        if duration_s:
            running.append((onset_s + duration_s, text))
    starts_s, labels = zip(*changes, strict=True)
    return Episodes.of(starts_s, labels) if spans else None
