"""A real Mosquitto on loopback, and a client that listens to it."""

import getpass
import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import paho.mqtt.client as mqtt

from tests.support.schemas import checked


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_until(condition, timeout_s=30):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout_s} s: {condition}"
        time.sleep(0.01)
    return value


class Mosquitto:
    """`settings` are further lines of its config; `{folder}` in them is its scratch folder.

    In a test, each message under `vitalgate/` is checked against its schema when the broker exits.
    That covers all that an anonymous client may read, and all that the test's own clients heard.
    """

    checks_messages = False
    """The tests turn it on. The benchmarks must not pay for another subscriber."""

    def __init__(self, settings="allow_anonymous true"):
        self.folder = Path(tempfile.mkdtemp(prefix="mosquitto-"))
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self.process = None
        self._clients, self._checker = [], None
        self._is_open = "allow_anonymous true" in settings
        (self.folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\nlog_dest none\nset_tcp_nodelay true\n"
            f"persistence true\npersistence_location {self.folder}/\n"
            f"max_queued_messages 1000000\nlistener {self.port} 127.0.0.1\n"
            f"{settings.format(folder=self.folder)}\n"
        )

    def start(self):
        program = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin:/usr/local/sbin")
        assert program, "install Mosquitto: `apt-get install mosquitto`"
        self.process = subprocess.Popen([program, "-c", self.folder / "mosquitto.conf"])
        wait_until(self._listening)

    def _listening(self):
        assert self.process.poll() is None, "Mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def reload(self):
        self.process.send_signal(signal.SIGHUP)

    def client(self, *topics, **options):
        """A connected client, subscribed to `topics`."""
        self._clients.append(Client(self.port, topics, **options))
        return self._clients[-1]

    def __enter__(self):
        self.start()
        if self.checks_messages and self._is_open:
            self._checker = self.client("vitalgate/#")
        return self

    def __exit__(self, *_):
        if self._checker and self._checker.paho.is_connected():
            self._checker.catch_up()
        for client in self._clients:
            client.close()
        self.process.kill()
        self.process.wait()
        shutil.rmtree(self.folder)
        if self.checks_messages:
            heard = {(m.topic, m.payload) for client in self._clients for m in client.messages}
            for topic, payload in heard.difference(*(client.forged for client in self._clients)):
                if topic.startswith("vitalgate/"):
                    checked(topic, payload)


class Client:
    """Publishes, and keeps all it hears. Its session outlives a restart of the broker."""

    def __init__(self, port, topics, username=None, password=None):
        self.messages = []
        self.forged = set()
        """What it has published in a gateway's place, which need not be valid."""
        ready = threading.Event()
        self.paho = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2, f"test-{os.urandom(6).hex()}", clean_session=False
        )
        self.paho.username_pw_set(username, password)
        self.paho.reconnect_delay_set(0.05, 0.2)
        self.paho.on_message = lambda _client, _userdata, message: self.messages.append(message)
        self.paho.on_subscribe = lambda *_: ready.set()
        self.paho.connect("127.0.0.1", port)
        self.paho.loop_start()
        if topics:
            self.paho.subscribe([(topic, 1) for topic in topics])
            assert ready.wait(30)

    def publish(self, topic, body, qos=1, retain=False):
        payload = body if isinstance(body, bytes | str) else json.dumps(body)
        if topic.startswith("vitalgate/"):
            self.forged.add((topic, payload.encode() if isinstance(payload, str) else payload))
        return self.paho.publish(topic, payload, qos, retain)

    def payloads(self, topic="#"):
        return [m.payload for m in self.messages[:] if mqtt.topic_matches_sub(topic, m.topic)]

    def heard(self, topic="#"):
        """The JSON bodies that have come so far on topics that match."""
        return [json.loads(payload) for payload in self.payloads(topic) if payload]

    def wait_for(self, topic, count=1, timeout_s=30):
        wait_until(lambda: len(self.payloads(topic)) >= count, timeout_s)
        return self.heard(topic)

    def catch_up(self):
        """Wait for the broker to answer a request, and so for what it had sent before."""
        answered = threading.Event()
        self.paho.on_unsubscribe = self.paho.on_disconnect = lambda *_: answered.set()
        self.paho.unsubscribe("nothing")
        answered.wait(5)

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
