"""A loopback relay to a test's broker, which can fall silent or pose as an old broker."""

import socket
import threading
from contextlib import suppress

_MQTT_5_CONNECT = b"\0\4MQTT\5"
_UNSUPPORTED_VERSION = b"\x20\2\0\1"


class Proxy:
    def __init__(self, port, only_mqtt_3=False):
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        self._port, self._only_mqtt_3 = port, only_mqtt_3
        self._links, self._stalled = [], set()
        threading.Thread(target=self._accept, daemon=True).start()

    def stall(self):
        """Open connections stay open, and lose all that is sent on them."""
        self._stalled.update(self._links)

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._server.accept()
                if self._only_mqtt_3 and _MQTT_5_CONNECT in client.recv(64, socket.MSG_PEEK):
                    client.sendall(_UNSUPPORTED_VERSION)
                    self._links.append(client)
                    continue
                broker = socket.create_connection(("127.0.0.1", self._port))
                self._links += [client, broker]
                for pair in ((client, broker), (broker, client)):
                    threading.Thread(target=self._relay, args=pair, daemon=True).start()

    def _relay(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source not in self._stalled:
                    target.sendall(data)
            if source not in self._stalled:
                target.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for link in (self._server, *self._links):
            link.close()
