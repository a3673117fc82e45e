"""`vitalgate status`, with real gateways and a real broker."""

import json
import time

from tests.edge.dashboards.support import ILL, WELL, send
from tests.support.broker import wait_until
from vitalgate_edge import VERSION


def status(site, *options):
    code, out, _ = site.run("status", "--broker", site.broker.url, "--json", *options)
    return code, {one["gateway"]: one for one in json.loads(out)}


def test_it_shows_each_gateway_and_since_when_one_is_offline(site):
    away, home = (site.gateway(name, gateway="health_every_s = 0.5") for name in ("away", "home"))
    site.run("admit", home.config, "bed-4", "--device", "p1", "--device", "p2", "--name", "A Name")
    site.start(away, home)
    for device, record in [("p1", ILL), ("p2", WELL), ("p3", WELL)]:
        send(site.client, device, record, record)
    wait_until(lambda: site.health("home")["devices"] == site.health("away")["devices"] == 3)
    assert status(site)[0] == 0
    away.kill()
    killed_s = time.time()
    wait_until(lambda: b"offline" in site.client.payloads("vitalgate/away/status"))
    code, found = status(site)
    keys = "status", "version", "people", "alarms", "unacknowledged"
    assert [found["home"][key] for key in keys] == ["online", VERSION, 2, 1, 1]
    assert [found["away"][key] for key in keys] == ["offline", VERSION, 3, 1, 1]
    assert code == 1 and found["away"]["time"] == site.health("away")["time"] < killed_s
    first, second = site.run("status", "--broker", site.broker.url)[1].splitlines()
    assert "offline since" in first and f"s:{site.digest(site.configured)}  people 2" in second


def test_a_gateway_that_is_missing_silent_or_troubled_is_not_well(site):
    assert status(site) == (1, {})
    for name, health in {
        "cut": {"time": time.time() - 60, "every_s": 0.1},
        "full": {"time": time.time(), "problems": ["no room\x1b[2J"]},
    }.items():
        site.client.publish(f"vitalgate/{name}/status", "online", retain=True)
        site.client.publish(f"vitalgate/{name}/health/last", health, retain=True)
    site.client.wait_for("vitalgate/+/health/last", 2)
    code, out, _ = site.run("status", "--broker", site.broker.url, "--gateway", "full")
    assert code == 1 and out.endswith("no room?[2J\n")
    code, found = status(site, "--gateway", "cut", "--gateway", "never")
    assert (code, [one["status"] for one in found.values()]) == (1, ["silent", "unknown"])
