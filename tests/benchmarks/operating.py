"""What it costs to look after a ward and a fleet, at a usual size and ten times it.

All is simulated. Figures are CPU time: the daemon's for a ward, and a whole command's otherwise.
"""

import tempfile
import time
from datetime import datetime

from tests.benchmarks.history import DAY_S, fill_a_month
from tests.benchmarks.load import cpu_s
from tests.benchmarks.processes import cost_of
from tests.edge.dashboards.support import ILL, WEB, board, fetch, send
from tests.support.broker import Mosquitto, wait_until
from tests.support.daemon import VITALGATE, GatewayProcess
from tests.support.models import toy_model
from tests.support.webhook import serving_webhook
from vitalgate_edge.core.people import Person
from vitalgate_edge.storage.records import framed
from vitalgate_edge.storage.requests import Request, ask

TIMES = 10


def ward(people):
    """Everyone is admitted, and has an alarm that waits."""
    with tempfile.TemporaryDirectory() as folder, Mosquitto() as broker, serving_webhook() as hook:
        tables = f"[history]\n{WEB}{hook.table('nurse')}"
        gateway = GatewayProcess(folder, broker.url, {"s": toy_model()}, tables=tables)
        gateway.state.mkdir()
        everyone = [Person(f"bed-{n}", 0, f"Simulated {n}", [f"p{n}"]) for n in range(people)]
        (gateway.state / "roster.log").write_bytes(framed(everyone))

        def cpu_ms(action, count=TIMES, idle_ms=0):
            before_s, began_s = cpu_s(gateway.process.pid), time.monotonic()
            for number in range(count):
                action(number)
            used_ms = 1000 * (cpu_s(gateway.process.pid) - before_s)
            return (used_ms - idle_ms * (time.monotonic() - began_s)) / count

        def raise_alarms(_):
            for number in range(people):
                send(client, f"p{number}", ILL, ILL)
            wait_until(lambda: len(client.messages) == people and hook.taken)

        def request(action, id, person=None):
            assert ask(gateway.state, Request(action, id, person=person)).known

        with gateway.start():
            client = broker.client("vitalgate/g/episode/#")
            raising_ms = cpu_ms(raise_alarms, 1)
            time.sleep(5)
            assert len(board(gateway)["waiting"]) == people
            idle_ms = cpu_ms(lambda _: time.sleep(1))
            actions = {
                "a poll of the page": lambda _: fetch(gateway, "/board.json"),
                "`discharge`": lambda n: request("discharge", f"bed-{n}"),
                "`admit`": lambda n: request("admit", f"bed-{n}", everyone[n]),
            }
            return {
                "raising every alarm, up to the first notice": f"{raising_ms:.0f} ms",
                "a second of waiting": f"{idle_ms:.1f} ms",
                **{name: f"{cpu_ms(a, idle_ms=idle_ms):.0f} ms" for name, a in actions.items()},
            }


def command(*arguments):
    return f"{cost_of([*VITALGATE[1:], *map(str, arguments)])[1]:.2f} s"


def fleet(gateways):
    with Mosquitto() as broker:
        client = broker.client("vitalgate/+/health/last")
        for number in range(gateways):
            client.publish(f"vitalgate/g{number}/status", "online", retain=True)
            client.publish(f"vitalgate/g{number}/health/last", {"time": time.time()}, retain=True)
        client.wait_for("#", gateways)
        return {"`status`": command("status", "--broker", broker.url)}


def history(wearers=10, days=None):
    with tempfile.TemporaryDirectory() as folder:
        models, now_s = {"s": toy_model()}, int(time.time())
        gateway = GatewayProcess(folder, "mqtt://127.0.0.1", models, tables="[history]")
        fill_a_month(gateway.state / "history" / "history.db", now_s, wearers)
        config, saved = gateway.config, f"{folder}/saved"
        if days:
            since = datetime.fromtimestamp(now_s - days * DAY_S).isoformat()
            options = "--device", "p1", "--from", since, "-o", f"{saved}.html"
            return {"`report`": command("report", config, *options)}
        return {
            "`backup`": command("backup", config, "-o", saved),
            "`restore`": command("restore", saved, config, "--force"),
        }


if __name__ == "__main__":
    print("| Job | Usual size | CPU time | Ten times the size |\n" + "|---" * 4 + "|")
    for measure, size, unit in [
        (ward, 100, "people"),
        (fleet, 30, "gateways"),
        (history, 10, "wearers' months"),
        (lambda days: history(days=days), 3, "days"),
    ]:
        usual, large = measure(size), measure(10 * size)
        for job in usual:
            print(f"| {job} | {size} {unit} | {usual[job]} | {large[job]} |", flush=True)
