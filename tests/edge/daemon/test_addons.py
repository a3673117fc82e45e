"""An add-on's failure is its own."""

from types import SimpleNamespace

from vitalgate_edge.addon import Addon
from vitalgate_edge.daemon import addons
from vitalgate_edge.problems import Problems


class Counting(Addon):
    def __init__(self, host, settings):
        self.ticks = settings

    def on_tick(self):
        self.ticks.append(None)


class Failing(Counting):
    def on_tick(self):
        raise OSError("the pulse was 71.5")


def test_an_add_on_that_fails_is_named_and_the_others_go_on(monkeypatch):
    classes = {"first": (__name__, "Failing"), "second": (__name__, "Counting")}
    monkeypatch.setattr(addons, "_CLASSES", classes)
    host = SimpleNamespace(config=SimpleNamespace(first=[], second=[]), problems=Problems())
    running = addons.Addons(host)
    running.follow_config()
    for _ in range(2):
        running.tell(lambda addon: addon.on_tick())
    (problem,) = host.problems.texts
    assert "[first]" in problem
    assert "71.5" not in problem
    assert len(host.config.second) == 2
