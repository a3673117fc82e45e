"""What a gateway keeps of one stream's updates: a record, a pushed model and its predecessor."""

from contextlib import suppress

import msgspec
from msgspec import Struct

from vitalgate_edge import builtin
from vitalgate_edge.config import Config
from vitalgate_edge.errors import UserError
from vitalgate_edge.files import sync_folder, write_atomically
from vitalgate_edge.messages import UpdateResult
from vitalgate_edge.model import Model
from vitalgate_edge.model.card import Input, Versioned
from vitalgate_edge.storage.last_good import LastGood, sha256_of

FORMAT = 1
# To lose the record is to forget which updates are old, so there are two copies.
_RECORDS = ("record.json", "record.copy.json")
# Release 0.2.0 noted a ready-made model by its file's SHA-256, which began thus.
_READY_MADE = {
    "43ffc7ca": "builtin:activity",
    "bc1e5bcf": "builtin:af-ecg",
    "5b66fa98": "builtin:af-ppg",
    "2f4729d6": "builtin:af-rr",
    "ecb5e900": "builtin:apnea-rr",
}


class Pushed(Struct, frozen=True):
    sha256: str
    sequence: int
    sent: tuple[Input, ...]
    """What the devices are known to send, which may be more than this model reads."""

    @property
    def digest(self) -> str:
        return self.sha256[:8]


class Record(Struct, frozen=True):
    format: int = FORMAT
    sequence: int = 0
    """That of the newest genuine update, whether it was taken or refused."""
    update: str | None = None
    result: UpdateResult = "ready"
    detail: str = ""
    pushed: tuple[Pushed, ...] = ()
    """Newest first."""
    configured: str | None = None
    """The `configured_identity` of the model that those stand in for."""

    def since(self, model: Model) -> tuple[Pushed, ...]:
        """The entry of this model and those before it; none if it is the configured one."""
        digests = [entry.digest for entry in self.pushed]
        return self.pushed[digests.index(model.digest) :] if model.digest in digests else ()


class NewerFormat(UserError):
    """The record is not damaged, so it must not be written over."""


def stored_model_problem(stream: str) -> str:
    """The subject under which a damaged store is reported."""
    return f"stored model {stream}"


class Store:
    def __init__(self, config: Config, stream: str) -> None:
        self.folder = config.gateway.state_dir / "updates" / f"stream-{stream}"
        self._config, self._stream = config, stream
        self._configured = config.streams[stream].model

    def read(self) -> Record:
        """An empty record if there is none, and a `UserError` if no copy can be used."""
        cause = None
        for name in _RECORDS:
            try:
                text = (self.folder / name).read_bytes()
                if (version := msgspec.json.decode(text, type=Versioned).format) == FORMAT:
                    return msgspec.json.decode(text, type=Record)
            except (FileNotFoundError, NotADirectoryError):
                continue
            except (OSError, ValueError) as error:
                cause = error.strerror if isinstance(error, OSError) else "it is damaged"
                continue
            raise NewerFormat(
                f"the record in {self.folder} has format {version}, and this vitalgate reads "
                f"{FORMAT}: upgrade vitalgate"
            )
        if cause:
            raise UserError(f"cannot read the record in {self.folder}: {cause}")
        return Record()

    def write(self, record: Record, newest_model: bytes | None = None) -> None:
        """All or nothing: the first copy of the record is what makes a new model count."""
        if not self.folder.is_dir():
            self.folder.mkdir(0o700, parents=True)
            for parent in self.folder.parents[:2]:
                sync_folder(parent)
        if newest_model:
            write_atomically(self.folder / f"{record.pushed[0].sha256}.onnx", newest_model)
        text = msgspec.json.encode(record)
        write_atomically(self.folder / _RECORDS[0], text)
        with suppress(OSError):
            write_atomically(self.folder / _RECORDS[1], text)
            needed = {*_RECORDS, *(f"{entry.sha256}.onnx" for entry in record.pushed)}
            for path in self.folder.iterdir():
                if path.name not in needed:
                    path.unlink()

    def load(self, entry: Pushed | None) -> Model:
        """A pushed model, or for `None` the configured one that was last found good."""
        if entry is None:
            last_good = LastGood(self._config)
            with suppress(KeyError, UserError):
                return Model.load(last_good.path(last_good.digests[self._stream]))
            if self._configured is None:
                raise UserError("its config names no model to go back to")
            return Model.load(self._configured)
        model = Model.load(path := self.folder / f"{entry.sha256}.onnx")
        if model.digest != entry.digest:
            raise UserError(f"cannot use the model {path}: it is damaged")
        return model

    def configured_sha256(self) -> str | None:
        return sha256_of(self._configured) if self._configured else None

    def configured_identity(self) -> str | None:
        """A ready-made model goes by its name, so that an upgrade undoes no push."""
        if self._configured and self._configured.parent == builtin.FOLDER:
            return builtin.PREFIX + self._configured.stem
        return self.configured_sha256()

    def standing(self, record: Record) -> tuple[Pushed, ...]:
        """Pushed models count only until someone puts another file in the configured place."""
        same = record.configured, _READY_MADE.get((record.configured or "")[:8]), None
        if record.pushed and self.configured_identity() in same:
            return record.pushed
        return ()
