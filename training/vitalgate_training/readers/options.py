"""What a user may say about a file: the data options of every command, by their Python names."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.zones import offset_s

SECONDS_IN = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0, "d": 86400.0}
DATE_ORDERS = ("dmy", "mdy", "ymd")


@dataclass(frozen=True)
class DataOptions:
    """A column is given by its name, or by its position counted from 1. See docs/data.md."""

    target: str | None = None
    subject: str | None = None
    subject_pattern: str | None = None
    """A regular expression for the part of the subject column that names the person."""
    ignore: Sequence[str] = ()
    columns: Sequence[str] = ()
    """The features or channels to use; by default, all."""
    keep: Sequence[str] = ()
    """Features that look like an id or like the label, and are not."""
    categorical: Sequence[str] = ()
    names: Sequence[str] = ()
    """A name for every column of the file, in order."""
    rename: Sequence[str] = ()
    """`OLD=NEW`, for columns and channels."""
    where: Sequence[str] = ()
    """`COLUMN=VALUE`: the rows to use, of a table or of a folder's index."""
    relabel: Sequence[str] = ()
    """`OLD=NEW`, `OLD,OLD=NEW` or `LOW..HIGH=NEW`, for classes."""
    by: Sequence[str] = ()
    """Columns, such as sex or site, for each of whose values `evaluate` gives the scores."""
    detect: str | None = None
    regress: bool = False
    """The labels are a number to estimate, and no classes."""
    normal: bool = False
    """Learn what is usual from the healthy rows, which are all of them if there are no labels."""
    labels: str | None = None
    """Labels kept apart from the signals: a file, or the ending or pattern of one for each."""
    files: str | None = None
    """A pattern for the paths of a folder's recordings, such as `{label}/{subject}_*.csv`."""
    window: str | int | None = None
    """A duration such as "4s", a count of samples, or "row"."""
    hop: str | int | None = None
    rate: float | None = None
    clock: str | None = None
    clock_unit: str | None = None
    dates: str | None = None
    """The order of day, month and year, such as "dmy"."""
    zone: str | None = None
    """The offset of an unclear abbreviation of a time zone, such as "UTC-6" for CST."""
    intervals: str | None = None
    """The column of times since the previous event, which then stands in for a clock."""
    annotations: str | None = None
    """WFDB's word for `labels`."""
    beats: str | None = None
    """The extension of a WFDB record's beat annotations."""
    signal: Sequence[str] = ()
    """`ecg`, `ppg`, `none` or `CHANNEL=KIND`: the channels in which to find heartbeats."""
    sheet: str | None = None
    missing: Sequence[str] = ()
    decimal: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default == ():  # one name is as good as a list of one
                items = [value] if isinstance(value, str | int | float) else value or ()
                object.__setattr__(self, field.name, tuple(map(str, items)))
        if self.detect is not None:  # Python's labels may be numbers
            object.__setattr__(self, "detect", str(self.detect))
        if labels := self.labels or self.annotations:
            object.__setattr__(self, "labels", str(labels))
        if self.regress and self.detect is not None:
            raise UserError(
                "--detect names a class, and with --regress there are none; "
                "give --alarm-above or --alarm-below"
            )
        if self.regress and self.normal:
            raise UserError("--normal learns no number; leave out --regress")
        if self.dates not in (None, *DATE_ORDERS):
            raise UserError(f"--dates must be one of {', '.join(DATE_ORDERS)}")
        if self.zone is not None and offset_s(self.zone) is None:
            raise UserError(f"--zone is an offset, such as UTC-6 or UTC+5:30, not {self.zone!r}")
        if self.rate is not None and not 1e-6 <= self.rate <= 1e6:
            raise UserError(f"--rate must be between 0.000001 and 1,000,000 Hz, not {self.rate}")
        if self.clock_unit not in (None, *SECONDS_IN):
            raise UserError(f"--clock-unit must be one of {', '.join(SECONDS_IN)}")
        try:
            " ".encode(self.encoding or "utf-8")
        except (LookupError, UnicodeError):
            raise UserError(f"--encoding: {self.encoding!r} is not a text encoding") from None
        if self.decimal not in (None, ".", ","):
            raise UserError("--decimal must be . or ,")

    def for_side_files(self) -> "DataOptions":
        """The options that also hold for an index, and for a file of labels."""
        return DataOptions(
            encoding=self.encoding, dates=self.dates, zone=self.zone, decimal=self.decimal
        )


def pairs(settings: Sequence[str], option: str) -> list[tuple[str, str]]:
    """The two sides of each `LEFT=RIGHT`."""
    for setting in settings:
        if "=" not in setting:
            raise UserError(f"{option} takes two things joined by '=', not {setting!r}")
    sides = (setting.partition("=") for setting in settings)
    return [(left.strip(), right.strip()) for left, _, right in sides]
