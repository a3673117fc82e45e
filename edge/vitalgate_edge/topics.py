"""Topics: matching the ones we read, and building the ones we write."""

import re
from collections.abc import Iterable
from itertools import combinations, zip_longest

from vitalgate_edge.errors import UserError

ROOT = "vitalgate"
UPDATES_ROOT = "vitalgate-updates"
_PLACEHOLDERS = {"{device}": "+", "{channel}": "+", "{device...}": "#", "+": "+", "#": "#"}
# These would add a level, act as a wildcard, or make a broker drop the connection.
_UNSAFE = re.compile(
    "[/+#%\0-\x1f\x7f-\x9f\ufdd0-\ufdef"
    + "".join(chr(plane << 16 | end) for plane in range(17) for end in (0xFFFE, 0xFFFF))
    + "]"
)


def as_level(text: str) -> str:
    """Any text as one topic level, percent-encoded where it must be, so no two texts collide."""
    return _UNSAFE.sub(lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)


def check_level(name: str, what: str) -> None:
    if not 0 < len(name) <= 64 or _UNSAFE.search(name):
        raise UserError(f"{what} goes into topics: use 1 to 64 characters, and none of / + # %")


def output_topic(gateway: str, *levels: str) -> str:
    return "/".join([ROOT, gateway, *map(as_level, levels)])


def kind_of(topic: bytes) -> bytes:
    """The levels of a topic that we publish on, short of any that stand for a wearer."""
    levels = topic.split(b"/")
    return b"/".join(levels[: 4 if levels[0] == ROOT.encode() else 2])


class TopicPattern:
    """A subscription such as `wearables/{device}/imu`.

    With `may_lack_prefix`, the first level may also be empty, as in `/{device}/imu`.
    """

    def __init__(self, pattern: str, may_lack_prefix: bool = False) -> None:
        levels = pattern.split("/")
        self.filter = "/".join(_PLACEHOLDERS.get(level, level) for level in levels)
        self.names_device = bool({"{device}", "{device...}"}.intersection(levels))
        self.names_channel = "{channel}" in levels
        words = [level for level in levels if level not in _PLACEHOLDERS]
        if not pattern or "#" in self.filter[:-1] or re.search("[{}+#\0]", "".join(words)):
            raise UserError(
                f"the topic {pattern!r} is not valid: {{device}}, {{channel}} and + each stand for "
                "a whole level, and {device...} or # for the rest"
            )
        if pattern.count("{device") > 1 or pattern.count("{channel") > 1:
            raise UserError(f"the topic {pattern!r} has the same placeholder twice")
        if levels[0] in (ROOT, UPDATES_ROOT):
            raise UserError(f"the topic {pattern!r} would read our own output under {levels[0]}/")
        if levels[0] == "$share":
            raise UserError("a shared subscription would split each device's samples; split topics")
        groups = {
            "{device}": "(?P<device>[^/]*)",
            "{channel}": "(?P<channel>[^/]*)",
            "{device...}": "(?P<device>.*)",
            "+": "[^/]*",
            "#": ".*",
        }
        parts = [groups.get(level, re.escape(level)) for level in levels]
        self.filters = [self.filter]
        if may_lack_prefix:
            parts[0] = f"(?:{parts[0]})?"
            self.filters.append(self.filter.removeprefix(levels[0]))
        self._regex = re.compile(re.sub(r"/\.\*$", "(?:/.*)?", "/".join(parts)), re.DOTALL)

    def match(self, topic: str) -> dict[str, str] | None:
        """The placeholders' values, if the topic fits and is no gateway's output or update."""
        found = self._regex.fullmatch(topic)
        is_ours = topic.startswith((f"{ROOT}/", f"{UPDATES_ROOT}/"))
        return found.groupdict() if found and not is_ours else None


def without_overlap(filters: Iterable[str]) -> list[str]:
    """Join filters that share a topic, since a broker may send a copy for each of them."""
    distinct = set(filters)
    for one, other in combinations(sorted(distinct), 2):
        if joined := _join(one, other):
            return without_overlap(distinct - {one, other} | {joined})
    return sorted(distinct)


def _join(one: str, other: str) -> str | None:
    levels: list[str] = []
    for pair in zip_longest(one.split("/"), other.split("/")):
        if "#" in pair:
            return "/".join([*levels, "#"])
        if None in pair or (pair[0] != pair[1] and "+" not in pair):
            return None
        levels.append("+" if "+" in pair else pair[0])
    return "/".join(levels)
