"""The state folder and its twin in memory: private, versioned, and held by one daemon."""

import fcntl
import hashlib
import os
import shutil
import stat
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from vitalgate_edge.config import GatewayConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.files import write_atomically
from vitalgate_edge.problems import Problems

FORMAT = 3
_MEMORY = Path("/dev/shm")
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class _Label(msgspec.Struct):
    format: int
    id: str = ""
    """Tells this folder from an earlier one at the same path."""


class _Identity(msgspec.Struct):
    """A label without its format, which changes under a journal that still counts."""

    id: str


class _Owner(msgspec.Struct):
    state_dir: str
    label: _Identity
    boot: str
    """The journal's times are on the monotonic clock, which starts again at each boot."""


class Folders:
    def __init__(self, config: GatewayConfig, problems: Problems) -> None:
        self.state = config.state_dir.resolve()
        self._locks: list[int] = []
        digest = hashlib.sha256(bytes(self.state)).hexdigest()[:16]
        self.runtime = _runtime_parent(config) / f"vitalgate-{os.getuid()}-{digest}"
        label = _Label(FORMAT)
        with problems.storing("the state folder"):
            self.state.mkdir(0o700, parents=True, exist_ok=True)
            self._lock(self.state)
            label = self._read_label() or self._write_label(self._id_for_new_label())
            if label.format < FORMAT:  # so that an older vitalgate does not misread what we write
                self._write_label(label.id)
            self.state.chmod(0o700)
        with problems.storing("the runtime folder"):
            self._claim_runtime(label)

    def close(self) -> None:
        while self._locks:
            os.close(self._locks.pop())

    def _lock(self, folder: Path) -> None:
        self._locks.append(os.open(folder, os.O_RDONLY))
        for _ in range(10):  # `is_in_use` holds the lock for an instant
            with suppress(BlockingIOError):
                return fcntl.flock(self._locks[-1], fcntl.LOCK_EX | fcntl.LOCK_NB)
            time.sleep(0.02)
        raise UserError(
            f"another gateway is running on the state in {self.state} (it is locked): "
            "stop it, or give this one its own state_dir"
        )

    def _read_label(self) -> _Label | None:
        try:
            label = msgspec.json.decode((self.state / "format.json").read_bytes(), type=_Label)
        except (FileNotFoundError, ValueError):
            return None
        if label.format > FORMAT:
            raise UserError(
                f"the state in {self.state} has format {label.format}, and this vitalgate reads "
                f"{FORMAT}: upgrade vitalgate"
            )
        return label

    def _id_for_new_label(self) -> str:
        """A label that is only damaged gets its old id back, so that its journal still counts."""
        owner, is_damaged = _owner_of(self.runtime), (self.state / "format.json").exists()
        return owner.label.id if owner and is_damaged else os.urandom(8).hex()

    def _write_label(self, identity: str) -> _Label:
        label = _Label(FORMAT, identity)
        write_atomically(self.state / "format.json", msgspec.json.encode(label))
        return label

    def _claim_runtime(self, label: _Label) -> None:
        self.runtime.mkdir(0o700, parents=True, exist_ok=True)
        found = self.runtime.lstat()
        if found.st_uid != os.getuid() or found.st_mode & 0o077 or not stat.S_ISDIR(found.st_mode):
            raise UserError(f"{self.runtime} is not private to this user: remove it")
        self._lock(self.runtime)
        boot = _BOOT_ID.read_text() if _BOOT_ID.exists() else ""
        owner = _Owner(str(self.state), _Identity(label.id), boot)
        if _owner_of(self.runtime) != owner:
            for leftover in self.runtime.iterdir():
                leftover.unlink()
            (self.runtime / "owner.json").write_bytes(msgspec.json.encode(owner))
        # Samples must not stay in memory once their gateway's state has been deleted.
        for other in self.runtime.parent.glob(f"vitalgate-{os.getuid()}-*"):
            theirs = _owner_of(other)
            if theirs and theirs.label.id and not os.path.lexists(theirs.state_dir):
                shutil.rmtree(other, ignore_errors=True)


def is_in_use(state: Path) -> bool:
    """Whether a daemon is running on this state folder."""
    with suppress(OSError):
        descriptor = os.open(state, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
    return False


def _owner_of(runtime: Path) -> _Owner | None:
    with suppress(OSError, ValueError):
        return msgspec.json.decode((runtime / "owner.json").read_bytes(), type=_Owner)
    return None


def _runtime_parent(config: GatewayConfig) -> Path:
    if chosen := config.runtime_dir or os.environ.get("RUNTIME_DIRECTORY"):
        return Path(chosen)
    return _MEMORY if os.access(_MEMORY, os.W_OK) else Path(tempfile.gettempdir())
