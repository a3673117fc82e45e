"""What a notice says."""

import time
from collections.abc import Mapping, Sequence

from vitalgate_edge.alarm_list import Alarm
from vitalgate_edge.model.measures import measure_named
from vitalgate_edge.model.rules import PRIORITIES
from vitalgate_edge.notify.errand import Text

_MOST_LINES, _LONGEST_LINE = 10, 300
_COURSES = {"start": "still on", "end": "now over", "abandoned": "then its data stopped"}


def notice_of(
    groups: Sequence[Sequence[Alarm]], gateway: str, names: Mapping[str, str], is_escalation: bool
) -> Text:
    """A line for each group of one wearer's alarms of one rule, the most urgent first."""
    groups = sorted(groups, key=lambda group: _urgency(group[-1]))
    first, more = groups[0][-1], len(groups) - 1
    title = f"{_who(first, names)}: {first.name}" + f", and {more} more" * bool(more)
    lines = [_line(group, names) for group in groups[:_MOST_LINES]]
    if len(groups) > _MOST_LINES:
        lines.append(f"And {len(groups) - _MOST_LINES} more.")
    lines.append("Nobody has acknowledged this. " * is_escalation + f"From the gateway {gateway}.")
    return Text(_plain(title), "\n".join(map(_plain, lines)), first.priority)


def _urgency(alarm: Alarm) -> tuple[int, bool, int, float]:
    return PRIORITIES.index(alarm.priority), alarm.event == "end", alarm.equipment, alarm.raised_s


def _who(alarm: Alarm, names: Mapping[str, str]) -> str:
    return f"{names[alarm.person]} ({alarm.person})" if alarm.person in names else alarm.person


def _line(group: Sequence[Alarm], names: Mapping[str, str]) -> str:
    alarm, count = group[-1], sum(one.count for one in group)
    facts = [f"{alarm.priority} priority"]
    if alarm.measure and alarm.value is not None:
        measure = measure_named(alarm.measure)
        value = f"{alarm.value:.{measure.decimals}f} {measure.unit or ''}".strip()
        facts.append(f"{measure.title or measure.name} {value}")
    facts.append(time.strftime("raised %d %b %H:%M %Z", time.localtime(alarm.raised_s)))
    facts.append(_COURSES[alarm.event])
    if count > 1:
        facts.append(f"{count} times so far")
    reason = f" ({alarm.reason})" if alarm.reason else ""
    return f"{_who(alarm, names)}: {alarm.name}, {', '.join(facts)}{reason}."


def _plain(line: str) -> str:
    """A device chooses its own id, which must neither forge a line nor call a chat's @everyone."""
    shown = "".join(c if c.isprintable() else " " for c in line[:_LONGEST_LINE])
    return shown.replace("@", "@\N{ZERO WIDTH SPACE}")
