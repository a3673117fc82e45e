"""Load each stream's model, pushed or configured, and notice when its file is replaced."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec.structs import replace

from vitalgate_edge.config import Config
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.models import Store, stored_model_problem

log = logging.getLogger("vitalgate")


def load_models(config: Config, problems: Problems | None = None) -> dict[str, Model]:
    """Streams that name the same file share one copy of it. Nothing is written."""
    load_file = cache(Model.load)
    return {
        name: _load_pushed(config, name, problems or Problems()) or load_file(stream.model)
        for name, stream in config.streams.items()
    }


def load_model(config: Config, stream: str, problems: Problems) -> Model:
    return _load_pushed(config, stream, problems) or Model.load(config.streams[stream].model)


def forget_overridden(config: Config, models: Mapping[str, Model], problems: Problems) -> None:
    """Once a newly configured file runs, putting the old one back must not revive a push."""
    for stream, model in models.items():
        store = Store(config, stream)
        with suppress(UserError), problems.storing(f"the record of `{stream}`"):
            record = store.read()
            configured = record.pushed and store.configured_sha256()
            if configured and configured != record.configured and configured[:8] == model.digest:
                detail = f"a new configured file replaced the pushed {record.pushed[0].digest}"
                store.write(replace(record, pushed=(), result="ready", detail=detail))


def _load_pushed(config: Config, stream: str, problems: Problems) -> Model | None:
    """The newest pushed model that is still sound."""
    store, model, causes = Store(config, stream), None, []
    try:
        entries = store.standing(store.read())
    except UserError as error:
        entries, causes = (), [str(error)]
    for entry in entries:
        try:
            model = store.load(entry)
            log.info("`%s` has the pushed model %s", stream, model.digest)
            break
        except UserError as error:
            causes.append(str(error))
    if causes:
        fallback = f"the earlier model {model.digest}" if model else "its configured model"
        text = f"`{stream}` fell back to {fallback}, until the next push: {causes[0]}"
        problems.report(stored_model_problem(stream), text)
    else:
        problems.resolve(stored_model_problem(stream))
    return model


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
