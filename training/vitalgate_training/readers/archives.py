"""Read a zip archive as the file or the folder that it holds."""

import shutil
import zipfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.damage import reading
from vitalgate_training.readers.paths import files_under

MAX_UNPACKED_BYTES, _MOST_FILES = 8 * 2**30, 200_000
_NOTES = ("readme", "license", "licence")


def unpacked(path: Path) -> Path:
    """For an archive, a private copy that lasts as long as this process; else the path."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    return _unpack(path, path.resolve(), path.stat().st_mtime_ns)[0]


def unpacked_bytes(path: Path) -> int:
    """What an archive holds, as workbooks and NumPy's `.npz` are too; 0 for any other file."""
    if not zipfile.is_zipfile(path):
        return 0
    with zipfile.ZipFile(path) as archive:
        return sum(member.file_size for member in archive.infolist())


@cache
def _unpack(path: Path, *_version: object) -> tuple[Path, TemporaryDirectory[str]]:
    home = TemporaryDirectory(prefix="vitalgate-")  # it deletes itself once nothing holds it
    folder = Path(home.name, path.stem.lstrip(".") or "data")
    room = min(MAX_UNPACKED_BYTES, shutil.disk_usage(home.name).free // 2)
    with reading(path, "a zip archive"), zipfile.ZipFile(path) as archive:
        if unpacked_bytes(path) > room or len(archive.infolist()) > _MOST_FILES:
            limits = f"{room >> 20:,} MB or {_MOST_FILES:,} files"
            raise UserError(f"{path} holds over {limits}; unpack it yourself")
        # It makes no links, and keeps every path inside the folder.
        archive.extractall(folder)
    files = [file for file in files_under(folder) if not file.name.lower().startswith(_NOTES)]
    if not files:
        raise UserError(f"{path} holds no data")
    holders = (parent for parent in files[0].parents if all(parent in f.parents for f in files))
    return files[0] if len(files) == 1 else next(holders), home
