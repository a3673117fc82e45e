import hashlib
import json
import time
from contextlib import ExitStack

import pytest

from tests.support.broker import Mosquitto, wait_until
from tests.support.daemon import GatewayProcess
from tests.support.models import toy_model
from vitalgate_edge.cli.main import main
from vitalgate_edge.fleet.protocol import public_text
from vitalgate_training.fleet.keys import make_key


class Site:
    """A broker, its gateways, a signing key, and a client that hears all that gateways say."""

    def __init__(self, folder, broker, stack, capsys):
        self.folder, self.broker, self._stack, self._capsys = folder, broker, stack, capsys
        self.key = make_key(folder / "fleet.key")
        self.client = broker.client("vitalgate/#")
        self.configured = toy_model()

    @staticmethod
    def digest(content):
        return hashlib.sha256(content).hexdigest()[:8]

    def gateway(self, name="g", streams=("s",), updates=True, tables="", **options):
        """One that is not started yet."""
        if updates:
            tables += f'\n[updates]\nkeys = ["{public_text(self.key)}"]'
        models = dict.fromkeys(streams, self.configured)
        process = GatewayProcess(
            self.folder / name, self.broker.url, models, name, tables=tables, **options
        )
        return self._stack.enter_context(process)

    def start(self, *gateways):
        """Start them side by side, and wait until the broker has their first words."""
        healths = [f"vitalgate/{gateway.folder.name}/health" for gateway in gateways]
        before = [len(self.client.payloads(topic)) for topic in healths]
        for gateway in gateways:
            gateway.start(online=False)
        for topic, count in zip(healths, before, strict=True):
            self.client.wait_for(topic, count + 1)
        return gateways[0]

    def run(self, *arguments):
        self._capsys.readouterr()
        status = main(list(map(str, arguments)))
        return status, *self._capsys.readouterr()

    def command(self, content, *options, key="fleet.key", stream="s"):
        arguments = ["--broker", self.broker.url, "--signing-key", self.folder / key, *options]
        if content:
            (self.folder / "new.onnx").write_bytes(content)
            arguments.append(self.folder / "new.onnx")
        whom = [] if "--gateway" in options else ["--all"]
        return self.run("push", "--stream", stream, *whom, *arguments)

    def push(self, content, *options, **keywords):
        """The exit status, and each gateway's result; `details` has the rest."""
        status, out, err = self.command(content, "--json", *options, **keywords)
        assert out, err
        self.details = {verdict["gateway"]: verdict["detail"] for verdict in json.loads(out)}
        return status, {verdict["gateway"]: verdict["result"] for verdict in json.loads(out)}

    def runs(self, content, gateway="g", stream="s"):
        """Whether a new record is diagnosed by this model."""
        device = f"p{time.monotonic_ns()}"
        self.client.publish(f"in/{stream}/{device}", {"a": 1, "b": 2, "c": 3})
        (diagnosis,) = self.client.wait_for(f"vitalgate/{gateway}/diagnosis/{stream}/{device}")
        return diagnosis["model"] == self.digest(content)

    def outcome(self, gateway="g", **expected):
        """Wait for an outcome with these values."""
        topic = f"vitalgate/{gateway}/update/s"
        return wait_until(
            lambda: [o for o in self.client.heard(topic) if expected.items() <= o.items()]
        )[-1]

    def health(self, gateway="g"):
        return self.client.heard(f"vitalgate/{gateway}/health")[-1]

    def retained(self):
        """What the broker keeps of updates."""
        reader = self.broker.client("vitalgate-updates/#", "end")
        reader.publish("end", "1")
        reader.wait_for("end")
        return {message.topic: message.payload for message in reader.messages if message.retain}


@pytest.fixture
def site_with(tmp_path, capsys):
    """Makes a site whose broker has further settings."""
    with ExitStack() as stack:

        def make(settings=""):
            broker = stack.enter_context(Mosquitto(f"allow_anonymous true\n{settings}"))
            return Site(tmp_path, broker, stack, capsys)

        yield make


@pytest.fixture
def site(site_with):
    return site_with()
