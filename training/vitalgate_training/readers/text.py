"""A file's text."""

import gzip
import re
import zlib
from pathlib import Path, PurePath

import charset_normalizer

from vitalgate_edge.errors import UserError

MAX_TEXT_BYTES = 2**30
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def format_of(path: PurePath) -> str:
    """The extension that tells the format: `.csv` for `A.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None = None) -> str:
    """Unpacked and decoded, with every line ending in a line feed."""
    content = bytearray()
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while len(content) <= MAX_TEXT_BYTES and (block := file.read(2**16)):
                content += block
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    if len(content) > MAX_TEXT_BYTES:
        raise UserError(f"{path} holds more than {MAX_TEXT_BYTES >> 20} MB of text; split it")
    if not content:
        raise UserError(f"{path} is empty")
    text = decoded(content, encoding)
    if not text or "\0" in text or (encoding and "\ufffd" in text):
        line = re.split("[\0\ufffd]", text, maxsplit=1)[0].count("\n") + 1
        raise UserError(
            f"{path}, line {line}: this is not plain text; name its encoding with --encoding or, "
            "if it is in another format, give it that format's extension"
        )
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return text if text.endswith("\n") else text + "\n"


def decoded(content: bytes | bytearray, encoding: str | None) -> str:
    if encoding:
        return content.decode(encoding, "replace").lstrip("\ufeff")
    # With no chunk to take statistics of, which misread a lone "µ", the first encoding to fit wins.
    fits = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_USUAL_ENCODINGS, preemptive_behaviour=False
    )
    return str(fits.best() or "")
