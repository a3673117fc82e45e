"""A file's text."""

import gzip
import zlib
from pathlib import Path

from bs4 import UnicodeDammit

from vitalgate_edge.errors import UserError

MAX_TEXT_BYTES = 2**30
# Tried in order, after a byte order mark. Guessing from statistics misreads a lone "µ" or "°".
_USUAL_ENCODINGS = ["utf-8", "windows-1252"]


def format_of(path: Path) -> str:
    """The extension that tells the format: `.csv` for `A.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None = None) -> str:
    """Unpacked and decoded, with every line ending in a line feed."""
    content = bytearray()
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while len(content) <= MAX_TEXT_BYTES and (block := file.read(2**20)):
                content += block
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    if len(content) > MAX_TEXT_BYTES:
        raise UserError(f"{path} holds more than {MAX_TEXT_BYTES >> 20} MB of text; split it")
    if not content:
        raise UserError(f"{path} is empty")
    given = [encoding] if encoding else []
    text = (
        UnicodeDammit(bytes(content), given, user_encodings=_USUAL_ENCODINGS).unicode_markup or ""
    )
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise UserError(
            f"{path}, line {line}: a zero byte, so this is not plain text; name its encoding with "
            "--encoding or, if it is in another format, give it that format's extension"
        )
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return text if text.endswith("\n") else text + "\n"
