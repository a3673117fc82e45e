"""What is wrong now. Each problem is logged when it starts and ends, and shown in health."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

log = logging.getLogger("vitalgate")

_CANNOT_STORE = "cannot store"


class Problems:
    def __init__(self) -> None:
        self._open: dict[str, str] = {}

    def __contains__(self, subject: str) -> bool:
        return subject in self._open

    @property
    def texts(self) -> list[str]:
        return list(self._open.values())

    @property
    def can_store(self) -> bool:
        return not any(text.startswith(_CANNOT_STORE) for text in self.texts)

    def report(self, subject: str, text: str) -> None:
        if self._open.get(subject) != text:
            self._open[subject] = text
            log.warning("%s", text)

    def resolve(self, subject: str) -> None:
        if text := self._open.pop(subject, None):
            log.info("resolved: %s", text)

    @contextmanager
    def storing(self, what: str) -> Iterator[None]:
        """A disk that is full or read-only is a problem, but no reason to stop diagnosing."""
        try:
            yield
        except OSError as error:
            self.report(what, f"{_CANNOT_STORE} {what}: {error.strerror}")
        else:
            self.resolve(what)
