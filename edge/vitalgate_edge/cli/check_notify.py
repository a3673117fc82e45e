"""`vitalgate check`, for each `[[notify]]`."""

from collections.abc import Iterator

from vitalgate_edge.cli.check_broker import Finding, tried
from vitalgate_edge.config import Config
from vitalgate_edge.notify.errand import Courier, Errand, Text


def check_notify(config: Config, sends_test: bool) -> Iterator[Finding]:
    test = Text("Test", f"A test from the gateway {config.gateway.name}. There is no alarm.")
    tables = config.notify or ()
    for number, table in enumerate(tables, 1):
        what = "send a test to" if sends_test else "read the URL of"
        courier = Courier(Errand.to(table, test if sends_test else None))
        yield tried(f"{what} [[notify]] {number}", courier.failure())
    if sends_test and not tables:
        yield tried("send a test", "the config has no [[notify]]")
    if tables and not sends_test:
        yield Finding("note", "nothing was sent; --notify sends each recipient a test")
    if not config.web and any(table.after_s for table in tables):
        yield Finding("note", "without [web] nobody can acknowledge, so every alarm escalates")
