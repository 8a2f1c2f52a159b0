"""Puts environment variables into an address so that any password works, and keeps them out of messages."""

import os
import re
from collections.abc import Iterable
from urllib.parse import parse_qsl, quote, unquote

from vestige.errors import InputError

_VARIABLE = re.compile(r"\$\{(\w+)\}")
# Up to the last @. In http://host:8000/@team, what follows the colon is a port.
_LOGIN = re.compile(r"(?!https?://[^/@]*:\d+[/?])\b([\w+]+://[^:/]*:)(.*)(@[^@]*)", re.DOTALL)
_SHORTEST_WORD, _SHORTEST_ANYWHERE = 3, 6


def variable(name: str) -> str:
    if name not in os.environ:
        raise InputError(f"it needs the environment variable {name}, which is not set")
    return os.environ[name]


def variables_in(text: str) -> list[str]:
    return _VARIABLE.findall(text)


def expand_url(template: str) -> str:
    """The address with each ${NAME} filled in.

    Before the @, and as an option's value, a variable is plain text and is escaped. Anywhere else it is a piece of an
    address, or a whole one, in which %40 already means @.
    """

    def filled(found: re.Match[str]) -> str:
        before, after = template[: found.start()], template[found.end() :].partition("?")[0]
        is_login = ":" in before and ":///" not in before and "@" in after
        is_option = re.search(r"\?.*=[^&]*$", before)
        return _escaped(variable(found[1]), ":") if is_login or is_option else variable(found[1])

    url = _VARIABLE.sub(filled, template)
    if (login := _LOGIN.fullmatch(url)) is None:
        return url
    if re.search(r"@.*\?\w+=", login[2], re.DOTALL):
        raise InputError("url has several @, and it is not clear which ends the password. Write the others as %40.")
    return login[1] + _escaped(login[2], "%") + login[3]


def secrets_in(text: str) -> list[str]:
    """What may be secret in an address or an argument: its variables, its password and the values of its options."""
    values = [os.environ[name] for name in variables_in(text) if name in os.environ]
    if login := _LOGIN.search(text):
        values.append(unquote(login[2]))
    return [*values, *(value for _, value in parse_qsl(text.partition("?")[2]))]


def masked(message: str, secrets: Iterable[str]) -> str:
    """With *** for each secret and each of its words, since a program may print one escaped or in pieces."""
    forms = {form for secret in secrets if secret.strip() for form in (secret, _escaped(secret, ""))}
    words = {word for form in forms for word in re.findall(r"[^\W_]+", form) if len(word) >= _SHORTEST_WORD}
    patterns = [
        re.escape(one) if len(one) >= _SHORTEST_ANYWHERE else rf"(?<![^\W_]){re.escape(one)}(?![^\W_])"
        for one in sorted(forms | words, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), "***", message, flags=re.IGNORECASE) if patterns else message


def _escaped(text: str, safe: str) -> str:
    return quote(text, safe, errors="surrogateescape")
