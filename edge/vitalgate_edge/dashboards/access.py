"""Who may read and write the live page."""

import hmac
import os
import ssl
from email.message import Message
from urllib.parse import urlsplit

from vitalgate_edge.config.addons import WebConfig
from vitalgate_edge.errors import UserError
from vitalgate_edge.hosts import is_loopback

_MIN_TOKEN_LENGTH = 16
_DAY_S = 86_400
# Each day of use renews it, so a ward's screen is never signed out by time.
SESSION_S = 14 * _DAY_S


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

    @property
    def has_token(self) -> bool:
        return self._token is not None

    def admits_bearer(self, header: str) -> bool:
        """Programs send the token with each request."""
        scheme, _, given = header.partition(" ")
        return scheme.lower() == "bearer" and self.is_token(given.encode("latin-1"))

    def is_token(self, given: bytes) -> bool:
        return hmac.compare_digest(given.strip(), self._token or b"")

    def session(self, now_s: float) -> str:
        """What a browser keeps once it has signed in. It outlasts a restart, but not the token."""
        return self._signed(f"{now_s // _DAY_S:.0f}")

    def admits_session(self, session: str, now_s: float) -> bool:
        day = session.partition(".")[0]
        is_ours = hmac.compare_digest(session.encode(), self._signed(day).encode())
        return is_ours and now_s < int(day) * _DAY_S + SESSION_S

    def _signed(self, day: str) -> str:
        signature = hmac.digest(self._token or b"", f"session {day}".encode(), "sha256")
        return f"{day}.{signature.hex()}"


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
