"""A file's text."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

import charset_normalizer

from vitalgate_edge.errors import UserError
from vitalgate_training.readers.table import NotInBlocks

MAX_TEXT_BYTES, BLOCK_BYTES = 2**30, 2**21
_USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_TEXT_FORMATS = ("", ".csv", ".tsv", ".txt", ".data", ".arff", ".json", ".jsonl", ".ndjson", ".hrm")
# By their first bytes: formats that we read only under their own extension, and others.
_MISNAMED = {
    rb"PK\x03\x04": "a zip archive or a workbook (.zip, .xlsx, .ods, .npz)",
    rb"\xd0\xcf\x11\xe0": "an old Office file (.xls)",
    rb"\x1f\x8b": "gzipped (.gz)",
    rb"PAR1\x15": "Parquet (.parquet)",
    rb"\x93NUMPY": "a NumPy array (.npy)",
    rb"MATLAB \d\.\d MAT": "a MAT file (.mat)",
    rb"(?:0 {7}|\xffBIOSEMI).{160}\d\d\.\d\d\.\d{4}\.": "EDF or BDF (.edf, .bdf)",
}
_UNREAD = {
    rb"\x89HDF": "HDF5",
    rb"[\x0c\x0e].{7}\.FIT": "Garmin's FIT",
    rb".{128}DICM": "DICOM",
    rb"XDF:": "XDF",
    rb"RIFF.{4}WAVE": "WAV",
    rb"ARROW1\0": "Feather",
    rb"SQLite format 3": "SQLite",
    rb"\$FL[23]@": "SPSS",
    rb"<stata_dta>": "Stata",
    rb"(?:\xef\xbb\xbf)?\s*<(?:\?xml|!DOCTYPE|html)": "XML or HTML",
    rb"%PDF-": "PDF",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"7z\xbc\xaf|Rar!\x1a|\xfd7zXZ|BZh\d1AY|\x28\xb5\x2f\xfd|.{257}ustar": "an archive",
}


def format_of(path: PurePath) -> str:
    """The extension that tells the format: `.csv` for `A.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, encoding: str | None = None) -> str:
    """Unpacked and decoded, with every line ending in a line feed."""
    content = bytearray()
    with _opened(path) as file:
        while len(content) <= MAX_TEXT_BYTES and (block := file.read(2**16)):
            content += block
    if len(content) > MAX_TEXT_BYTES:
        raise UserError(f"{path} holds more than {MAX_TEXT_BYTES >> 20} MB of text; split it")
    if not content:
        raise UserError(f"{path} is empty")
    _check_format(content[:512], path)
    return _as_text(content, path, encoding)


def read_blocks(path: Path, encoding: str | None) -> Iterator[str]:
    """The same text, in blocks of whole lines. A short last block joins the one before."""
    with _opened(path) as file:
        block = file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES)
        _check_format(block[:512], path)
        while block:
            following = file.read(BLOCK_BYTES) + file.readline(BLOCK_BYTES)
            if len(following) < BLOCK_BYTES:
                block, following = block + following, b""
            if b"\0" in block or (following and not block.endswith(b"\n")):  # such as UTF-16
                raise NotInBlocks("its lines do not end in a line feed of one byte")
            yield _as_text(block, path, encoding)
            block = following


@contextmanager
def _opened(path: Path) -> Iterator[io.BufferedIOBase]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None


def _as_text(content: bytes | bytearray, path: Path, encoding: str | None) -> str:
    text = decoded(content, encoding)
    if not text or "\0" in text or (encoding and "\ufffd" in text):
        if not encoding and format_of(path) not in _TEXT_FORMATS:
            raise _unread(path, f"a binary {format_of(path)} file")
        line = re.split("[\0\ufffd]", text, maxsplit=1)[0].count("\n") + 1
        raise UserError(
            f"{path}, line {line}: this is not plain text; name its encoding with --encoding or, "
            "if it is in another format, give it that format's extension"
        )
    text = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
    return text if text.endswith("\n") else text + "\n"


def _check_format(start: bytes | bytearray, path: Path) -> None:
    for signature, name in (_MISNAMED | _UNREAD).items():
        if re.match(signature, start, re.DOTALL):
            if signature in _UNREAD:
                raise _unread(path, name)
            raise UserError(f"{path} is {name}; give it that extension, and no other after it")


def _unread(path: Path, name: str) -> UserError:
    return UserError(f"{path} is {name}, which vitalgate does not read; save it as CSV or EDF")


def decoded(content: bytes | bytearray, encoding: str | None) -> str:
    if encoding:
        return content.decode(encoding, "replace").lstrip("\ufeff")
    # With no chunk to take statistics of, which misread a lone "µ", the first encoding to fit wins.
    fits = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=0, cp_isolation=_USUAL_ENCODINGS, preemptive_behaviour=False
    )
    return str(fits.best() or "")
