"""The scores of alarms as rows of text."""

from collections.abc import Sequence

import numpy as np

from vitalgate_training.evaluation.tables import Scores, Table, number, with_interval

_THRESHOLDS_SHOWN = 7


def alarm_cells(alarms: Scores) -> dict[str, str]:
    """By title."""
    return {
        "hours": f"{alarms['hours']:,.2f}",
        "episodes found": f"{alarms['found']:,} of {alarms['episodes']:,}",
        "share found": with_interval(alarms, "share_found", ".2f"),
        "found by an alarm already on": f"{alarms['already_on']:,}",
        "median delay, s": number(alarms["median_delay_s"], ",.1f"),
        "longest delay, s": number(alarms["longest_delay_s"], ",.1f"),
        "false alarms": f"{alarms['false_alarms']:,}",
        "false alarms a day": with_interval(alarms, "false_alarms_per_day", ",.1f"),
        "time in false alarm": f"{alarms['share_in_false_alarm']:.1%}",
    }


def alarms_table(methods: Sequence[Scores]) -> Table:
    """Empty unless the data is a stream."""
    if not methods[0]["alarms"]:
        return []
    columns = [alarm_cells(scores["alarms"]) for scores in methods]
    return [
        ["alarms", *(scores["method"] for scores in methods)],
        *([title, *(column[title] for column in columns)] for title in columns[0]),
    ]


def rules_table(scores: Scores) -> Table:
    """The alarm rule of each fold's model, or of the one file."""
    rules = scores["alarms"]["rules"]
    keys = {"hop": "hop", "start_after": "start after", "end_after": "end after"}
    keys["min_probability"] = "threshold"
    return [
        [f"{scores['method']}, alarm rule", *keys.values()],
        *(
            [f"fold {fold}" if len(rules) > 1 else "the file's", *(f"{rule[k]:g}" for k in keys)]
            for fold, rule in enumerate(rules, 1)
        ),
    ]


def choices(alarms: Scores) -> list[Scores]:
    """A few points along the curve, leaving out any that another beats on both counts."""
    points, kept = alarms["curve"], list[Scores]()
    for point in sorted(points, key=lambda p: (p["false_alarms_per_day"], -p["found"])):
        if point["found"] > (kept[-1]["found"] if kept else 0):
            kept.append(point)
    if not alarms["episodes"]:
        kept = points
    spread = np.unique(np.linspace(0, len(kept) - 1, _THRESHOLDS_SHOWN).round().astype(int))
    return sorted((kept[at] for at in spread if kept), key=lambda p: p["min_probability"])


def thresholds_table(scores: Scores) -> Table:
    """Empty unless the data is a stream."""
    if not (alarms := scores["alarms"]) or not (points := choices(alarms)):
        return []
    return [
        [
            f"{scores['method']}, threshold",
            "episodes found",
            "median delay, s",
            "false alarms a day",
        ],
        *(
            [
                f"{point['min_probability']:g}",
                f"{point['found']:,} of {alarms['episodes']:,}",
                number(point["median_delay_s"], ",.1f"),
                f"{point['false_alarms_per_day']:,.1f}",
            ]
            for point in points
        ),
    ]


def how_to_set_threshold(scores: Scores) -> str:
    """A stream's `episode` replaces the whole rule, so the setting repeats the rest of it."""
    if not scores["alarms"]:
        return ""
    rule, *others = scores["alarms"]["rules"]
    kept = {key: rule[key] for key in ("start_after", "end_after", "within_s") if rule[key]}
    setting = ", ".join(f"{key} = {value:g}" for key, value in kept.items())
    text = (
        "To apply a threshold, put it in the gateway's config, under the stream: "
        f"episode = {{ {setting}, min_probability = THRESHOLD }}"
    )
    if others:
        text += ". Take the first two numbers from what `train` prints, since they vary by fold"
    return (
        f"{text}. A threshold that is chosen on these scores will do a little worse on new people."
    )
