"""`vitalgate report CONFIG`, and what it shares with the report of a file."""

import argparse
import os
import re
import sqlite3
from datetime import UTC, datetime, tzinfo
from typing import Any

from vitalgate_edge.addon import StreamView
from vitalgate_edge.cli.history import reading
from vitalgate_edge.config import load_config
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.daemon.model_files import load_models
from vitalgate_edge.dashboards.report_file import MOST_DAYS, report_file
from vitalgate_edge.dashboards.streams import facts_of
from vitalgate_edge.errors import UserError
from vitalgate_edge.history import queries
from vitalgate_edge.history.minutes import NO_MINUTES, WORN
from vitalgate_edge.history.report import last_known_s

_MOST_LISTED = 10


def report_history(options: argparse.Namespace) -> None:
    config = load_config(options.source)
    streams = Gateway(config, load_models(config)).streams
    with reading(config) as db:
        stays = [
            dict(row)
            for row in queries.stays(db, options.stream, options.device, options.person)
            if (row["stay"] == options.stay if options.stay else row["discharged"] is None)
        ]
        if len({stay["person"] for stay in stays}) == 1:
            hearts = [name for name in streams if facts_of(streams[name]).has_heart_signal]
            stays = [stay for stay in stays if stay["stream"] in hearts] or stays
        if not stays:
            raise UserError("no such wearer is stored; for one who was discharged, give --stay")
        if len(stays) > 1:
            some = ", ".join(f"{s['device']} in `{s['stream']}`" for s in stays[:_MOST_LISTED])
            raise UserError(
                f"{len(stays)} wearers match: choose with --device and --stream ({some})"
            )
        write_report(db, stays[0], streams.get(stays[0]["stream"]), options)


def write_report(
    db: sqlite3.Connection,
    stay: dict[str, Any],
    stream: StreamView | None,
    options: argparse.Namespace,
    zone: tzinfo | None = None,
    start_s: float | None = None,
) -> None:
    """`zone` is by default the local one. A recording with no dates begins at `start_s`."""
    first_s, last_s = _known_span_s(db, stay["id"])
    to_s = _time_s(options.until, zone, start_s) if options.until else last_s
    from_s = max(first_s if start_s is None else start_s, to_s - MOST_DAYS * 86_400)
    from_s = _time_s(options.since, zone, start_s) if options.since else from_s
    if not (from_s < min(to_s, last_s) and first_s < to_s):
        raise UserError("nothing is known of that span; check --from and --to")
    if to_s - from_s > MOST_DAYS * 86_400:
        raise UserError(f"a report covers at most {MOST_DAYS} days; give a later --from")
    zone = zone or datetime.fromtimestamp(from_s, UTC).astimezone().tzinfo or UTC
    facts, model = (facts_of(stream), stream.model) if stream else (None, None)
    content = report_file(db, stay, facts, model, (from_s, to_s), zone, start_s)
    os.umask(0o077)
    options.output.write_bytes(content)
    print(f"Wrote {options.output}. Open it in a browser to read or print it.")


def _known_span_s(db: sqlite3.Connection, wearer: int) -> tuple[float, float]:
    worn = queries.minutes_of(db, wearer, 0, 1e11).get(WORN, NO_MINUTES)
    if not len(worn):
        raise UserError("there is too little signal for a report")
    return 60 * float(worn["minute"][0]), (last_known_s(db, wearer) or 0) // 1 + 1


def _time_s(text: str, zone: tzinfo | None, start_s: float | None) -> float:
    if start_s is not None:
        if not (found := re.fullmatch(r"(\d{1,4}):(\d\d)(?::(\d\d))?", text)):
            raise UserError(f"this file has no dates, so write {text!r} as H:MM:SS from its start")
        return start_s + 3600 * int(found[1]) + 60 * int(found[2]) + int(found[3] or 0)
    try:
        given = datetime.fromisoformat(text)
        return given.replace(tzinfo=given.tzinfo or zone).timestamp()
    except (ValueError, OverflowError):
        raise UserError(f"{text!r} is not a time such as 2026-03-01T22:00") from None
