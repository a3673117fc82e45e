"""`vitalgate check`: try a config, its models and the broker."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from vitalgate_edge.cli.check_broker import Finding, check_broker, tried
from vitalgate_edge.cli.check_notify import check_notify
from vitalgate_edge.cli.inspection import describe_window
from vitalgate_edge.config import Config, load_config
from vitalgate_edge.config.addons import WebConfig
from vitalgate_edge.core.gateway import Gateway
from vitalgate_edge.daemon.model_files import load_models, stream_warnings
from vitalgate_edge.dashboards.access import Access
from vitalgate_edge.dashboards.server import why_unusable
from vitalgate_edge.errors import UserError
from vitalgate_edge.mqtt.session import Endpoint
from vitalgate_edge.problems import Problems
from vitalgate_edge.storage.folders import is_in_use


def check_gateway(config_path: Path, offline: bool, sends_test: bool = False) -> None:
    failed = []
    for finding in _findings(config_path, offline, sends_test):
        print(f"{finding.verdict:6}{finding.text}")
        if finding.verdict == "FAIL":
            failed.append(finding.text)
    if failed:
        raise UserError(f"{len(failed)} of the checks failed, the first being {failed[0]}")


def _findings(config_path: Path, offline: bool, sends_test: bool) -> Iterator[Finding]:
    logging.getLogger("vitalgate").addHandler(logging.NullHandler())  # we print them ourselves
    config, problems = load_config(config_path), Problems()
    if not config.streams:
        yield tried(f"config {config_path}, of a Bluetooth bridge")
        yield from _check_bluetooth(config, offline)
        return
    gateway, endpoint = Gateway(config, load_models(config, problems)), Endpoint(config.broker)
    is_running = is_in_use(config.gateway.state_dir)
    yield tried(f"config {config_path}")
    for name, stream in gateway.streams.items():
        takes = f"model {stream.digest} takes {describe_window(stream.card)}"
        yield tried(f"{name}: {takes if stream.model else 'has channels, and no model'}")
        rules = [f"{key} {rule.condition}".strip() for key, rule in stream.book.rules.items()]
        yield tried(f"{name}: its alarms are {', '.join(rules) or 'none'}")
    yield from (Finding("FAIL", text) for text in problems.texts)
    yield from (Finding("note", text) for text in stream_warnings(gateway))
    yield _check_folder("store state in", config.gateway.state_dir)
    if config.gateway.runtime_dir:
        yield _check_folder("keep the journal in", config.gateway.runtime_dir)
    if config.web:
        yield _check_page(config.web, is_running)
    yield from check_notify(config, sends_test)
    if not offline:
        yield from check_broker(gateway, endpoint, is_running)
    if config.bluetooth:
        yield from _check_bluetooth(config, offline)


def _check_bluetooth(config: Config, offline: bool) -> Iterator[Finding]:
    from vitalgate_edge.cli.check_bluetooth import check_bluetooth

    return check_bluetooth(config, offline)


def _check_folder(what: str, folder: Path) -> Finding:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    writable = nearest.is_dir() and os.access(nearest, os.W_OK)
    return tried(f"{what} {folder}", None if writable else f"cannot write to {nearest}")


def _check_page(web: WebConfig, is_running: bool) -> Finding:
    what = f"serve the live page on {web.host} port {web.port}"
    try:
        Access(web)
    except UserError as error:
        return tried(what, str(error))
    # The port may be taken by the running gateway itself.
    return tried(what, why_unusable(web.host, 0 if is_running else web.port))
