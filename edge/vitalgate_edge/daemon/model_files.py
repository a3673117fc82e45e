"""Choose each stream's model: pushed, configured or last good. Notice when a file is replaced."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from vitalgate_edge.config import Config
from vitalgate_edge.core.gateway import Gateway, Models
from vitalgate_edge.errors import UserError
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import NO_SKILL
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.last_good import LastGood
from vitalgate_edge.storage.models import Store, stored_model_problem

log = logging.getLogger("vitalgate")


def load_models(
    config: Config,
    problems: Problems | None = None,
    running: Models | None = None,
    only: Iterable[str] | None = None,
) -> dict[str, Model | None]:
    """Nothing is written, and each file is loaded once, however many streams name it.

    A stream whose file is refused gets its last good model: the `running` one, or at a start the
    one that ran before. Without such a model, that is a `UserError`.
    """
    problems, models = problems or Problems(), dict[str, Model | None]()
    chooser = _Chooser(config, {name: model for name, model in (running or {}).items() if model})
    for stream in config.streams if only is None else only:
        models[stream] = _load_pushed(config, stream, problems) or chooser.choose(stream)
    for path in filter(None, {config.streams[stream].model for stream in models}):
        if refusals := chooser.refusals.get(path):
            (stream, cause), *others = refusals
            who = f"`{stream}` and {len(others)} more keep" if others else f"`{stream}` keeps"
            kept = models[stream]
            assert kept
            text = f"{who} the last good model, {kept.digest}: {cause}"
            problems.report(refused_file_problem(path), text)
        else:
            problems.resolve(refused_file_problem(path))
    for stream, classes in chooser.reclassed.items():
        problems.mention(f"classes {stream}", f"`{stream}` has new classes: {', '.join(classes)}")
    return models


def stream_warnings(gateway: Gateway) -> Iterator[str]:
    """Warn of a model with no skill, and of a stream that can never alarm by mistake."""
    for name, stream in gateway.streams.items():
        quantity, can_alarm = stream.card.quantity, stream.book.rules.keys() - stream.book.equipment
        if stream.model and not can_alarm and stream.config.alarm is None:
            cure = f"`alarm` in [streams.{name}], or train its model with --detect"
            if quantity:
                cure = f"`alarm_above` or `alarm_below` in [streams.{name}]"
            yield f"`{name}` can never raise an alarm: set {cure}"
        if quantity and quantity.has_skill is False:
            yield f"the model of `{name}` has {NO_SKILL}"


def refused_file_problem(path: Path) -> str:
    """The subject under which a refused file is reported."""
    return f"model {path}"


def remember_models(config: Config, running: Models, problems: Problems) -> None:
    """Store what a restart needs in order to choose these models again."""
    models = {name: model for name, model in running.items() if model}
    with problems.storing("a copy of each good model"):
        LastGood(config).keep(models)
    # Once a newly configured file runs, putting the old one back must not revive a push.
    for stream, model in models.items():
        store = Store(config, stream)
        with suppress(UserError), problems.storing(f"the record of `{stream}`"):
            record = store.read()
            is_replaced = record.pushed and not store.standing(record)
            if is_replaced and (store.configured_sha256() or "")[:8] == model.digest:
                detail = f"a new configured file replaced the pushed {record.pushed[0].digest}"
                store.write(replace(record, pushed=(), result="ready", detail=detail))


class _Chooser:
    """Holds a configured file to the same rules at a start as when it is replaced."""

    def __init__(self, config: Config, running: Mapping[str, Model]) -> None:
        self._config, self._running, self._last_good = config, running, LastGood(config)
        self._loaded: dict[Path, Model | UserError] = {}
        self.refusals: dict[Path, list[tuple[str, UserError]]] = defaultdict(list)
        self.reclassed: dict[str, tuple[str, ...]] = {}
        """Streams whose config was changed to fit a model with other classes, and no longer the
        one before."""

    def choose(self, stream: str) -> Model | None:
        if (path := self._config.streams[stream].model) is None:
            return None
        try:
            self._check(stream, model := self._load(path))
        except UserError as error:
            if not (earlier := self._earlier(stream)) or not self._gateway(stream, earlier):
                raise
            self.refusals[path].append((stream, error))
            return earlier
        return model

    def _check(self, stream: str, model: Model) -> None:
        successor = Gateway(self._config, {stream: model})
        if (earlier := self._earlier(stream, model)) and model.card.change_from(earlier.card):
            if before := self._gateway(stream, earlier):
                successor.check_can_replace(before)
            elif stream not in self._running:
                quantity = model.card.quantity
                self.reclassed[stream] = (quantity.title,) if quantity else model.card.classes

    def _earlier(self, stream: str, new: Model | None = None) -> Model | None:
        if stream in self._running:
            return self._running[stream]
        store = Store(self._config, stream)
        with suppress(UserError):
            # A push that no longer stands was running when its configured file was replaced.
            if (record := store.read()).pushed and not store.standing(record):
                return store.load(record.pushed[0])
        digest = self._last_good.digests.get(stream)
        if new and new.digest == digest:
            return new
        with suppress(UserError):
            if digest and (kept := self._load(self._last_good.path(digest))).digest == digest:
                return kept
        return None

    def _gateway(self, stream: str, model: Model) -> Gateway | None:
        """If the stream's config fits that model."""
        with suppress(UserError):
            return Gateway(self._config, {stream: model})
        return None

    def _load(self, path: Path) -> Model:
        if path not in self._loaded:
            try:
                self._loaded[path] = Model.load(path)
            except UserError as error:
                self._loaded[path] = error
        if isinstance(found := self._loaded[path], UserError):
            raise found
        return found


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
        self._paths = {name: s.model for name, s in config.streams.items() if s.model}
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
