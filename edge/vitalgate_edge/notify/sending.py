"""All that touches Apprise. No error quotes a URL or Apprise's log, as either may hold a secret."""

import logging
import os
import re
from pathlib import Path
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyFormat, NotifyType

from vitalgate_edge.errors import UserError
from vitalgate_edge.hosts import is_loopback
from vitalgate_edge.notify.errand import Errand

_TYPES = {"high": NotifyType.FAILURE, "medium": NotifyType.WARNING, "low": NotifyType.INFO}
# What Apprise's log may say, and our words for it.
_CAUSES = {
    r"error=([1-5]\d\d)": r"the service answered with status \1",
    "CERTIFICATE_VERIFY_FAILED": "its certificate is not trusted",
    "Connection refused": "the connection was refused",
    "timed out": "it did not answer in time",
    "resolve|name resolution|Name or service not known": "its host's name was not found",
    "(?i)connection error": "the connection failed",
}


def run(errand: Errand) -> None:
    service = service_of(errand)
    if not (text := errand.text):
        return
    if _is_local(service):
        os.environ["no_proxy"] = "*"  # a proxy would carry it off this machine
    logging.getLogger("apprise").setLevel(logging.DEBUG)  # only there does it give a cause
    result = Apprise(service).notify(
        text.body, text.title, _TYPES[text.priority], NotifyFormat.TEXT, log_level=logging.DEBUG
    )
    if not result:
        said = "\n".join(entry.message for entry in result.logs())
        found = (m.expand(cause) for sign, cause in _CAUSES.items() if (m := re.search(sign, said)))
        raise UserError(next(found, "the service did not take it"))


def service_of(errand: Errand) -> Any:
    """The service that the URL names, if it may be used. This connects to nothing."""
    asset = AppriseAsset(
        app_id="vitalgate",
        app_desc="vitalgate",
        # A phone would fetch these pictures from a third party.
        image_url_mask="",
        image_url_logo="",
        # A redirect could lead to plain HTTP.
        http_redirects=False,
    )
    if (service := Apprise.instantiate(_url_of(errand), asset)) is None:
        raise UserError("Apprise cannot use its URL; `apprise --dry-run -vv URL` says why")
    if not (errand.allow_plaintext or _is_encrypted(service) or _is_local(service)):
        raise UserError(
            "its URL would send patient data to another host unencrypted: use the service's "
            "secure scheme, such as ntfys:// or jsons://, or set allow_plaintext"
        )
    return service


def _url_of(errand: Errand) -> str:
    try:
        url = errand.url or Path(errand.url_file or "").read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not UTF-8 text"
        # The path is not quoted, since the URL itself may have been put there.
        raise UserError(f"cannot read its url_file: {cause}") from None
    if len(url.strip().splitlines()) != 1:
        raise UserError("it needs one URL, on one line; give each other one a table of its own")
    return url.strip()


def _is_encrypted(service: Any) -> bool:
    if hasattr(service, "smtp_host"):
        return bool(service.secure_mode != "insecure")
    if service.protocol == "ntfy" and service.mode == "cloud":
        return True
    if service.protocol and service.secure_protocol:  # the URL's scheme chooses
        plain = [service.protocol] if isinstance(service.protocol, str) else service.protocol
        return service.secure and service.schema not in plain
    fixed_address = str(getattr(service, "notify_url", ""))
    if "://" in fixed_address:
        return not fixed_address.startswith("http://")
    return bool(service.secure_protocol)


def _is_local(service: Any) -> bool:
    return is_loopback((getattr(service, "smtp_host", service.host) or "").strip("[]"))
