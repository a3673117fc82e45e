"""Real Mosquitto on the config and logins in deploy/, moved to loopback and a scratch folder."""

import getpass
import os
import re
import subprocess
from pathlib import Path
from queue import SimpleQueue

import paho.mqtt.client as mqtt

from tests.support.broker import Mosquitto, free_port, wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"


class ShippedBroker(Mosquitto):
    def __init__(self):
        super().__init__(settings="")
        self.ports = {1883: self.port}
        for port in range(8883, 8887):
            while (ours := free_port()) in self.ports.values():  # it may give one twice
                pass
            self.ports[port] = ours
        self.passwords = {}
        self.log = self.folder / "log"
        self.manage("refresh").check_returncode()

    def _write_config(self):
        files = [DEPLOY / "mosquitto/vitalgate.conf", *self.folder.glob("vitalgate_*.conf")]
        shipped = re.sub(
            r"(?m)^listener (\d+).*",
            lambda found: f"listener {self.ports[int(found[1])]} 127.0.0.1\nsocket_domain ipv4",
            "".join(file.read_text() for file in files),
        )
        (self.folder / "mosquitto.conf").write_text(
            f"user {getpass.getuser()}\npersistence_location {self.folder}/\n"
            + shipped.replace("/etc/mosquitto/vitalgate", str(self.folder))
            + f"log_dest none\nlog_dest file {self.log}\n"
        )

    def start(self):
        self._write_config()
        before = self._logged(" running")
        super().start()
        wait_until(lambda: self._logged(" running") > before)

    def reload(self):
        before = self._logged("Reloading")
        super().reload()
        wait_until(lambda: self._logged("Reloading") > before)

    def _logged(self, text):
        return self.log.read_text().count(text) if self.log.exists() else 0

    def manage(self, *arguments, **options):
        return subprocess.run(
            [DEPLOY / "mosquitto/vitalgate-broker", *arguments],
            env=os.environ | {"VITALGATE_BROKER_DIR": str(self.folder)},
            **options,
            capture_output=True,
            text=True,
        )

    def add(self, role, name, *topics):
        done = self.manage("add", role, name, *topics)
        assert done.returncode == 0, done.stderr
        self.passwords[name] = done.stdout.strip()
        (self.folder / f"{name}.password").write_text(done.stdout)

    def login(self, name, **options):
        self._clients.append(Login(self, name, **options))
        return self._clients[-1]


class Login:
    """An MQTT 5 client that waits for each of the broker's answers."""

    def __init__(self, broker, name, port=8883, client_id="", authority=None):
        self.messages, self.forged, self._answers = [], set(), SimpleQueue()
        self.paho = client = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2,
            client_id,
            protocol=mqtt.MQTTv5,
            transport="websockets" if port == 8886 else "tcp",
            reconnect_on_failure=False,
        )
        client.username_pw_set(name, broker.passwords.get(name))
        if port != 1883:
            client.tls_set(authority or broker.folder / "ca.crt")
        client.on_message = lambda _client, _data, message: self.messages.append(message)
        client.on_connect = client.on_disconnect = client.on_publish = client.on_subscribe = (
            lambda _client, _data, _about, reason, _properties: self._answers.put(reason)
        )
        client.connect("127.0.0.1", broker.ports[port])
        client.loop_start()
        self.admitted = not self._answer().is_failure

    def _answer(self):
        return self._answers.get(timeout=30)

    def subscribe(self, topic):
        """Whatever the broker sent earlier has arrived when this returns."""
        self.paho.subscribe(topic, 1)
        self._answer()
        return self

    def publish(self, topic, payload=b"x"):
        """Whether the broker took it."""
        self.forged.add((topic, payload.encode() if isinstance(payload, str) else payload))
        self.paho.publish(topic, payload, 1)
        return not self._answer().is_failure

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
