"""Find files in a folder, and take the values of `{fields}` from their paths."""

import os
import re
from pathlib import Path

from vitalgate_edge.errors import UserError

_PART = re.compile(r"\{([^{}]*)\}|(\*\*/|\*|\?)")
_WILDCARDS = {"**/": "(?:[^/]+/)*", "*": "([^/]*)", "?": "[^/]"}


class PathPattern:
    """Such as `{label}/{subject}_*.csv`. It is matched against the end of a path, in any case."""

    def __init__(self, text: str, option: str) -> None:
        self.text = text = text.replace("\\", "/").removeprefix("./")
        self._groups: list[str | None] = []
        regex, at = "", 0
        for part in _PART.finditer(text):
            regex += re.escape(text[at : part.start()])
            at = part.end()
            if part[2]:
                regex += _WILDCARDS[part[2]]
                self._groups += [None] * (part[2] == "*")
            elif not (field := part[1].strip()):
                raise UserError(f"{option} needs a name between its braces, as in {{subject}}")
            elif field in self._groups:
                regex += rf"(?:\{self._groups.index(field) + 2})"
            else:
                regex += "([^/]+?)"
                self._groups.append(field)
        self.fields = list(filter(None, self._groups))
        self._regex = re.compile(rf"(.*/|){regex}{re.escape(text[at:])}", re.IGNORECASE)

    def match(self, relative: str) -> dict[str, str] | None:
        """The value of each field, if the path fits."""
        if (found := self._regex.fullmatch(relative)) is None:
            return None
        values = zip(self._groups, found.groups()[1:], strict=True)
        return {field: value for field, value in values if field}

    def free_part(self, relative: str) -> str:
        """What the pattern leaves open of a path that fits: `night/S1` for `*-Hypnogram.edf`."""
        found = self._regex.fullmatch(relative)
        assert found is not None
        return "/".join(filter(None, found.groups()))


def files_under(folder: Path, depth: int | None = None) -> list[Path]:
    """Every file that is not hidden, in order, down to `depth` levels of subfolders."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        seen.add(os.path.realpath(parent))
        is_deepest = depth is not None and len(Path(parent).relative_to(folder).parts) >= depth
        folders[:] = [
            name
            for name in folders
            if not (is_deepest or name.startswith((".", "__")))
            and os.path.realpath(Path(parent, name)) not in seen
        ]
        files += [Path(parent, name) for name in names if not name.startswith((".", "~$"))]
    return sorted(files)


def stem_of(path: Path) -> str:
    name = path.resolve().name if path.is_dir() else path.name
    name = name[:-3] if name.lower().endswith(".gz") else name
    return name if path.is_dir() or not path.exists() else Path(name).stem
