"""What `inspect DATA` found, in words."""

from typing import Any

from vitalgate_edge.cli.inspection import titled

_MOST_LISTED = 30


def as_text(found: dict[str, Any]) -> str:
    if "rows" in found:
        rows = {"rows": [f"{found['rows']:,}"], "columns": list(map(_column, found["columns"]))}
        counts = found.get("label_rows", {}).items()
        labels = [f"{name or '(none)'} {count:,}" for name, count in counts]
    else:
        lasts = " to ".join(
            dict.fromkeys(map(_duration, (found["shortest_s"], found["longest_s"])))
        )
        since = f", from {found['start'].removesuffix('+00:00')}" if found["start"] else ""
        total = f"{found['recordings']:,} of {lasts}, {found['hours']:.3g} hours in all{since}"
        channels = [_channel(channel, found["recordings"]) for channel in found["channels"]]
        rows = {"recordings": [total], "channels": channels}
        hours = found.get("label_hours", {}).items()
        labels = [f"{name or '(none)'} {_duration(3600 * h)}" for name, h in hours]
    subjects, has_classes = found["subjects"], "label_rows" in found or "label_hours" in found
    rows |= {
        "subjects": [f"{len(subjects):,}: {', '.join(_some(subjects))}" if subjects else "none"],
        "labels": [", ".join(_some(labels)) or "none"] * has_classes,
        "notices": found["notices"],
        "training": [_training_text(found["training"])],
    }
    return titled({title: _some(texts) for title, texts in rows.items()})


def _column(column: dict[str, Any]) -> str:
    if (categories := column.get("categories")) is None:
        return _described(column, [])
    return _described(column, [" | ".join(_some(categories))])


def _channel(channel: dict[str, Any], recordings: int) -> str:
    rates = " to ".join(
        dict.fromkeys(f"{hz:g}" for hz in channel["rates_hz"][:1] + channel["rates_hz"][-1:])
    )
    pace = "events" if channel["events"] else f"{rates or 'no'} Hz"
    some = [f"in {channel['recordings']:,} recordings"] * (channel["recordings"] < recordings)
    return _described(channel, [pace, f"{channel['samples']:,} samples", *some])


def _described(column: dict[str, Any], facts: list[str]) -> str:
    missing = f"{column['missing']:.1%} missing" if column["missing"] else ""
    first = " ".join("?" if value is None else f"{value:.7g}" for value in column.get("first", ()))
    facts = [column["unit"], *facts, missing, first and f"starts {first}"]
    return f"{column['name']}: {', '.join(filter(None, facts))}"


def _training_text(training: dict[str, Any]) -> str:
    if "stops" in training:
        return f"would stop: {training['stops']}"
    classes, what = training.get("classes", {}), "rows"
    if window := training["window"]:
        pace = "events" if window["events"] else f"samples at {window['rate_hz']:g} Hz"
        what = f"windows of {window['samples']:,} {pace}"
    counts = ", ".join(_some([f"{name} {count:,}" for name, count in classes.items()]))
    folds = f"folds by {training['grouped_by']} ({training['groups']:,})"
    if number := training.get("number"):
        span = "from {lowest:.6g} to {highest:.6g}, with a median of {median:.6g}".format(**number)
        return f"{number['rows']:,} {what}: a number {span}; {folds}"
    return f"{sum(classes.values()):,} {what}: {counts}; {folds}"


def _duration(seconds: float) -> str:
    size, unit = (1, "s") if seconds < 120 else (60, "min") if seconds < 7200 else (3600, "h")
    return f"{seconds / size:.4g} {unit}"


def _some(texts: list[str]) -> list[str]:
    more = len(texts) - _MOST_LISTED
    return [*texts[:_MOST_LISTED], f"and {more:,} more"] if more > 0 else texts
