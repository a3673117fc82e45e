"""Load each stream's model, and notice when its file is replaced."""

from pathlib import Path

from vitalgate_edge.config import Config
from vitalgate_edge.model import Model


def load_models(config: Config) -> dict[str, Model]:
    """Streams that name the same file share one copy of it."""
    models = {path: Model.load(path) for path in {s.model for s in config.streams.values()}}
    return {name: models[stream.model] for name, stream in config.streams.items()}


class ModelWatcher:
    def __init__(self, config: Config) -> None:
        self._paths = {name: stream.model for name, stream in config.streams.items()}
        self._loaded = self._seen = self._look()

    def changed(self) -> list[str]:
        """Streams whose file is new, and has stayed the same since the last call."""
        before, self._seen = self._seen, self._look()
        settled = {name: mark for name, mark in self._seen.items() if mark == before[name]}
        changed = [name for name, mark in settled.items() if mark and mark != self._loaded[name]]
        self._loaded = self._loaded | settled
        return changed

    def _look(self) -> dict[str, tuple[int, ...]]:
        return {name: _mark(path) for name, path in self._paths.items()}


def _mark(path: Path) -> tuple[int, ...]:
    try:
        found = path.stat()
    except OSError:
        return ()
    return found.st_ino, found.st_size, found.st_mtime_ns
