"""Read `NAME@http://host:port/v1`."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from vestige.errors import InputError

_FORM = "Write a served model as NAME@http://host:port/v1"


@dataclass(frozen=True)
class Address:
    """A model's name, and the URL of its server."""

    model: str
    url: str

    def __str__(self) -> str:
        return f"{self.model}@{self.url}"


def parse_spec(spec: str) -> Address:
    """The errors do not quote the spec, because a wrong one may hold a password."""
    found = re.fullmatch(r"(.+?)@(https?://\S*)", spec.strip(), re.IGNORECASE)
    if found is None or "://" in found[1]:
        raise InputError(f"{_FORM}: the model's name, then @, then the server's address.")
    model, url = found.groups()
    if any(mark in url for mark in "@?#"):
        raise InputError(
            f"{_FORM}, with no user name, password or query in the address. "
            "Put the key in an environment variable, and name that in the table served.keys."
        )
    try:
        parts = urlsplit(url)
        valid = bool(parts.hostname) and parts.port != 0 and url.isprintable()
        (parts.hostname or "").encode("idna")
    except ValueError:
        valid = False
    if not valid:
        raise InputError(f"{_FORM}: the host or port is not valid.")
    return Address(model, url.rstrip("/"))
