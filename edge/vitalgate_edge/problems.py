"""What is wrong now. Each problem is logged when it starts and ends, and shown in health."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("vitalgate")

_CANNOT_STORE = "cannot store"
# What happened once, or is not being tried again, stays in view this long.
_NEWS_LASTS_S = 600


class Problems:
    def __init__(self) -> None:
        self._open: dict[str, str] = {}
        self._ends_s: dict[str, float] = {}

    def __contains__(self, subject: str) -> bool:
        return subject in self._open

    @property
    def texts(self) -> list[str]:
        for subject in [s for s, ends_s in self._ends_s.items() if ends_s < time.monotonic()]:
            del self._ends_s[subject]
            self._open.pop(subject, None)
        return list(self._open.values())

    @property
    def can_store(self) -> bool:
        return not any(text.startswith(_CANNOT_STORE) for text in self.texts)

    def report(self, subject: str, text: str) -> None:
        """A problem that lasts until it is resolved."""
        if self._open.get(subject) != text:
            self._open[subject] = text
            log.warning("%s", text)

    def mention(self, subject: str, text: str) -> None:
        """A problem that nothing will resolve, such as a loss."""
        self.report(subject, text)
        self._ends_s[subject] = time.monotonic() + _NEWS_LASTS_S

    def resolve(self, subject: str) -> None:
        if text := self._open.pop(subject, None):
            log.info("resolved: %s", text)

    @contextmanager
    def storing(self, what: str) -> Iterator[None]:
        """A disk that is full or read-only is a problem, but no reason to stop diagnosing."""
        try:
            yield
        except OSError as error:
            self.mention(what, f"{_CANNOT_STORE} {what}: {error.strerror}")
        else:
            self.resolve(what)
