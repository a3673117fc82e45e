"""Turn a broker's settings into a paho client: address, TLS and credentials."""

import os
import socket
import ssl
from typing import Any
from urllib.parse import urlsplit

import paho.mqtt.client as mqtt

from vitalgate_edge.config import BrokerConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.hosts import is_loopback

CONNECT_TIMEOUT_S = 5
_VERSIONS = {"5": [mqtt.MQTTv5], "3.1.1": [mqtt.MQTTv311], "auto": [mqtt.MQTTv5, mqtt.MQTTv311]}
_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Endpoint:
    """A broker's settings, checked and with their files read. Making one connects to nothing."""

    def __init__(self, broker: BrokerConfig) -> None:
        try:
            url = urlsplit(broker.url)
            self.host, self.port = url.hostname or "", url.port or _PORTS[url.scheme]
            if not self.host.encode("idna") or url.scheme not in _PORTS or url.path.strip("/"):
                raise ValueError
        except (KeyError, ValueError):
            raise UserError(
                "the broker's url must look like mqtt://host:1883 or mqtts://host:8883"
            ) from None
        if url.username or url.password:
            raise UserError("take the login out of the url: use username and password_file")
        if url.scheme == "mqtt" and (broker.ca_file or broker.cert_file):
            raise UserError("certificates are set, but the url is not mqtts://")
        if url.scheme == "mqtt" and not (broker.allow_plaintext or is_loopback(self.host)):
            raise UserError(
                f"{broker.url} would send patient data to another host unencrypted: "
                "use mqtts://, or set allow_plaintext"
            )
        self.broker = broker
        self.versions = _VERSIONS[broker.protocol]
        """The protocol versions to try, in order."""
        self._password = _password(broker)
        self._tls = _tls_context(broker) if url.scheme == "mqtts" else None

    def prepare(self, client: mqtt.Client) -> None:
        client.connect_timeout = CONNECT_TIMEOUT_S
        client.username_pw_set(self.broker.username, self._password)
        client.on_socket_open = lambda _client, _userdata, link: _send_at_once(link)
        if self._tls:
            client.tls_set_context(self._tls)


def _send_at_once(link: Any) -> None:
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def _password(broker: BrokerConfig) -> str | None:
    if (broker.password_file or broker.password_env) and not broker.username:
        raise UserError("the broker has a password but no username")
    if broker.password_env:
        if broker.password_env not in os.environ:
            raise UserError(f"the password's variable, {broker.password_env}, is not set")
        return os.environ[broker.password_env]
    try:
        return broker.password_file.read_text().rstrip("\r\n") if broker.password_file else None
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not text"
        raise UserError(f"cannot read the password in {broker.password_file}: {cause}") from None


def _tls_context(broker: BrokerConfig) -> ssl.SSLContext:
    reading = broker.ca_file
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
        if reading := broker.cert_file:
            context.load_cert_chain(reading, broker.key_file, password="")
    except OSError as error:
        raise UserError(f"cannot use the certificate {reading} or its key: {error}") from None
    # Python 3.13 turns this on, and it rejects an authority made as `man mosquitto-tls` shows,
    # for its lack of a key usage. The chain and the name are verified without it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
