"""Who may read and write the live page."""

import hmac
import os
import ssl
from base64 import b64decode
from email.message import Message
from urllib.parse import urlsplit

from vitalgate_edge.config.addons import WebConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.hosts import is_loopback

_MIN_TOKEN_LENGTH = 16


class Access:
    """The `[web]` table, checked and with its files read. Making one opens no port."""

    def __init__(self, settings: WebConfig) -> None:
        self._token, self.tls = _token(settings), _tls_context(settings)
        if self._token is None and not is_loopback(settings.host):
            raise UserError(
                f"the live page on {settings.host} would show patient data to other hosts: "
                "set token_file or token_env in [web]"
            )
        if not (self.tls or settings.allow_plaintext or is_loopback(settings.host)):
            raise UserError(
                f"the live page on {settings.host} would send patient data and its token "
                "unencrypted: set cert_file and key_file in [web], or set allow_plaintext there"
            )

    def admits_host(self, header: str) -> bool:
        """Without a token, a web site could read us by pointing its own name at 127.0.0.1."""
        try:
            return self._token is not None or is_loopback(urlsplit(f"//{header}").hostname or "")
        except ValueError:
            return False

    def admits_login(self, header: str) -> bool:
        """Programs send the token as a bearer's; browsers ask for it as a password."""
        if self._token is None:
            return True
        scheme, _, credentials = header.partition(" ")
        given = credentials.strip().encode("latin-1")
        if scheme.lower() == "basic":
            try:
                given = b64decode(given).partition(b":")[2]
            except ValueError:
                return False
        return hmac.compare_digest(given, self._token)


def is_from_our_page(headers: Message) -> bool:
    """Browsers say where a request comes from, and no other site can make them say otherwise.

    Nor can one send JSON here without first asking leave, which we never give.
    """
    if headers.get_content_type() != "application/json":
        return False
    if site := headers.get("Sec-Fetch-Site"):
        return site == "same-origin"
    return headers.get("Origin") in (None, *(f"{s}://{headers['Host']}" for s in ("http", "https")))


def _token(settings: WebConfig) -> bytes | None:
    if settings.token_file and settings.token_env:
        raise UserError("set only one of token_file and token_env in [web]")
    if settings.token_env is not None:
        if settings.token_env not in os.environ:
            raise UserError(f"the live page's token variable, {settings.token_env}, is not set")
        token = os.fsencode(os.environ[settings.token_env]).strip()
    elif settings.token_file:
        try:
            token = settings.token_file.read_bytes().strip()
        except OSError as error:
            raise UserError(f"cannot read {settings.token_file}: {error.strerror}") from None
    else:
        return None
    if len(token) < _MIN_TOKEN_LENGTH:
        raise UserError(
            f"the live page's token needs at least {_MIN_TOKEN_LENGTH} characters: "
            "make one with `openssl rand -hex 24`"
        )
    return token


def _tls_context(settings: WebConfig) -> ssl.SSLContext | None:
    if not settings.cert_file:
        if settings.key_file:
            raise UserError("[web] has a key_file but no cert_file")
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        # An empty password, so that an encrypted key fails rather than asks at a terminal.
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise UserError(f"cannot load the cert_file and key_file of [web]: {error}") from None
    return context
