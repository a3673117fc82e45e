"""Read a zip archive as the file or the folder that it holds."""

import shutil
import zipfile
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.paths import files_under

MAX_UNPACKED_BYTES, _MOST_FILES = 8 * 2**30, 200_000
_NOTES = ("readme", "license", "licence")


def unpacked(path: Path) -> Path:
    """For an archive, a private copy that lasts as long as this process; else the path."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    return _unpack(path, path.resolve(), path.stat().st_mtime_ns)[0]


@cache
def _unpack(path: Path, *_version: object) -> tuple[Path, TemporaryDirectory[str]]:
    home = TemporaryDirectory(prefix="vitalgate-")
    folder = Path(home.name, path.stem.lstrip(".") or "data")
    room = min(MAX_UNPACKED_BYTES, shutil.disk_usage(home.name).free // 2)
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if sum(member.file_size for member in members) > room or len(members) > _MOST_FILES:
                raise UserError(
                    f"it holds over {room >> 20:,} MB or {_MOST_FILES:,} files; unpack it yourself"
                )
            # It makes no links, and keeps every path inside the folder.
            archive.extractall(folder)
    except Exception as error:  # a damaged or locked archive raises all kinds
        home.cleanup()
        raise UserError(f"cannot unpack {path}: {error}") from None
    files = [file for file in files_under(folder) if not file.name.lower().startswith(_NOTES)]
    if not files:
        home.cleanup()
        raise UserError(f"{path} holds no data")
    holders = (parent for parent in files[0].parents if all(parent in f.parents for f in files))
    return files[0] if len(files) == 1 else next(holders), home
