"""Ask a real gateway, called `g`, how it is."""

import subprocess

from tests.support.broker import wait_until
from tests.support.daemon import VITALGATE

HEALTH = "vitalgate/g/health"


def health_shows(client, condition):
    return wait_until(lambda: next(filter(condition, client.heard(HEALTH)[-1:]), None))


def has_problem(words):
    return lambda health: any(words in problem for problem in health["problems"])


def check(gateway):
    return subprocess.run([*VITALGATE, "check", gateway.config], capture_output=True, text=True)
