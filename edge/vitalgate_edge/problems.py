"""What is wrong now. Each problem is logged when it starts and ends, and shown in health."""

import logging
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

log = logging.getLogger("vitalgate")

# What happened once, or is not being tried again, stays in view this long.
_NEWS_LASTS_S = 600


class _Problem(NamedTuple):
    text: str
    ends_s: float
    is_storage: bool


class Problems:
    def __init__(self) -> None:
        self._open: dict[str, _Problem] = {}

    def __contains__(self, subject: str) -> bool:
        return subject in self._open

    @property
    def texts(self) -> list[str]:
        return [problem.text for problem in self._current()]

    @property
    def can_store(self) -> bool:
        return not any(problem.is_storage for problem in self._current())

    def report(
        self, subject: str, text: str, lasts_s: float = math.inf, is_storage: bool = False
    ) -> None:
        """A problem that lasts until it is resolved."""
        if subject not in self._open or self._open[subject].text != text:
            log.warning("%s", text)
        self._open[subject] = _Problem(text, time.monotonic() + lasts_s, is_storage)

    def mention(self, subject: str, text: str) -> None:
        """A problem that nothing will resolve, such as a loss."""
        self.report(subject, text, _NEWS_LASTS_S)

    def resolve(self, subject: str) -> None:
        if problem := self._open.pop(subject, None):
            log.info("resolved: %s", problem.text)

    def replace_all(self, before: Mapping[str, str], now: Mapping[str, str]) -> None:
        """For a part that works out all its problems at once. Both are texts by subject."""
        for subject in before.keys() - now.keys():
            self.resolve(subject)
        for subject, text in now.items():
            self.report(subject, text)

    @contextmanager
    def storing(self, what: str) -> Iterator[None]:
        """A disk that is full or read-only is a problem, but no reason to stop diagnosing."""
        try:
            yield
        except OSError as error:
            text = f"cannot store {what}: {error.strerror}"
            self.report(what, text, _NEWS_LASTS_S, is_storage=True)
        else:
            self.resolve(what)

    def _current(self) -> Iterable[_Problem]:
        self._open = {s: p for s, p in self._open.items() if p.ends_s >= time.monotonic()}
        return self._open.values()
