"""Match a text to a model's categories. Training, `predict` and the gateway all do it here."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from vitalgate_edge.model.card import UNSEEN_CATEGORY

_WHOLE_NUMBER = re.compile(r"([+-]?\d+)[.,]0+")
_SCIENTIFIC = re.compile(r"-?\d(?:\.\d+)?[eE][+-]\d\d?")


def fold_text(text: str) -> str:
    """The form in which names and categories are compared: case and spacing do not count."""
    return " ".join(text.casefold().split())


def tidy_text(text: str) -> str:
    """A label, id or category without stray spaces, or the `.0` that a code gains as a float."""
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if _SCIENTIFIC.fullmatch(text):
        text = repr(float(text))
    return whole[1] if (whole := _WHOLE_NUMBER.fullmatch(text)) else text


def text_key(text: str) -> str:
    """Equal for two spellings of one label, id or category."""
    key = fold_text(unicodedata.normalize("NFKC", tidy_text(text)))
    key = key[:-1] if key[-1:] == "." and key[-2:-1].isalpha() else key
    return key[1:] if key[:1] == "+" and key[1:].isdecimal() else key


class Categories:
    """The codes of a text input."""

    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: float(code) for code, name in enumerate(names)}
        # Where `AA` and `aa` are two categories, `Aa` is neither of them.
        keys = Counter(map(text_key, names))
        self._alike = {
            key: code for name, code in self._exact.items() if keys[key := text_key(name)] == 1
        }

    def code(self, value: object) -> float:
        """What the model takes for a value: its index, `UNSEEN_CATEGORY`, or NaN if it is blank."""
        if (code := self._exact.get(text := "" if value is None else str(value))) is not None:
            return code
        if not (text := tidy_text(text)):
            return math.nan
        return self._exact.get(text, self._alike.get(text_key(text), UNSEEN_CATEGORY))
