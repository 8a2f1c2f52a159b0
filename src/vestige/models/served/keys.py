"""Decides which secrets go to a server. A key goes only where the user sent it, and OpenAI's only to OpenAI."""

import os
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from vestige.errors import InputError
from vestige.models.served.spec import Address
from vestige.runs.settings import ServedSettings

_OPENAI_KEY = "OPENAI_API_KEY"
_OPENAI_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True)
class Credentials:
    """What one server is sent to identify the user."""

    variable: str | None
    """The environment variable that the key comes from."""
    key: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)


def credentials_for(address: Address, settings: ServedSettings) -> Credentials:
    to_openai = _is_openai(address.url)
    variable = settings.keys.get(str(address)) or settings.keys.get(address.url)
    if variable and not os.environ.get(variable, "").strip():  # not quoted: it may be the key itself
        raise InputError(f"served.keys names an environment variable for {address}, and that variable is not set.")
    # Stored configs spell out the default, so that name is no sign that the key was meant for this server.
    if not settings.keys and settings.key_variable != _OPENAI_KEY:
        variable = settings.key_variable
    variable = variable or (_OPENAI_KEY if to_openai else None)
    key = os.environ.get(variable, "").strip() if variable else ""
    headers = (_openai_headers() if to_openai else {}) | ({"Authorization": f"Bearer {key}"} if key else {})
    if not all(text.isascii() and text.isprintable() for header in headers.items() for text in header):
        raise InputError(f"The key in {variable}, or a header for it, holds characters that HTTP does not allow.")
    return Credentials(variable, key, headers)


def key_advice(address: Address, credentials: Credentials) -> str:
    """Why a server may have turned the user away, and what to do. It follows the words "the server"."""
    if credentials.key:
        return f"refuses the key in {credentials.variable}"
    if credentials.variable:
        return f"wants a key, and {credentials.variable} is not set"
    return (
        "wants a key. Put it in an environment variable, such as MY_KEY, and name that in the file for --config: "
        f'served.keys."{address.url}" = "MY_KEY". ({_OPENAI_KEY} goes to OpenAI alone, and served.key_variable '
        "counts only where there is one server.) Its reply"
    )


def _is_openai(url: str) -> bool:
    """Its regions have hosts such as eu.api.openai.com."""
    parts = urlsplit(url)
    return parts.scheme == "https" and parts.port in (None, 443) and f".{parts.hostname}".endswith(".api.openai.com")


def _openai_headers() -> dict[str, str]:
    """From the variables that OpenAI's own client reads."""
    named = {header: os.environ.get(variable, "").strip() for header, variable in _OPENAI_HEADERS.items()}
    lines = (line.partition(":") for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines())
    named |= {header.strip(): value.strip() for header, _, value in lines}
    return {header: value for header, value in named.items() if value}
