"""Mail: single messages, mailboxes and Outlook's messages, with their attachments."""

import email
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from dataclasses import replace
from email.message import EmailMessage
from io import BytesIO
from itertools import chain
from typing import NamedTuple

from vestige.data.readers import limits
from vestige.stores.base import Unread
from vestige.stores.formats.base import File, Read, Unreadable
from vestige.stores.formats.office import LOGO_BYTES
from vestige.stores.formats.text import WINDOW, page_text

_NEXT_MESSAGE = re.compile(rb"From \S+ .*\d\d:\d\d")
_SHOWN = ("subject", "from", "to", "cc")
_TECHNICAL = ("date", "message-id", "references", "in-reply-to", "mime-", "content-", "dkim-", "arc-")


class _Attachment(NamedTuple):
    """A file in a mail."""

    name: str
    content: bytes
    encoding: str = ""


def eml(file: File) -> Read:
    # Apple Mail writes the length first.
    message = email.message_from_bytes(re.sub(rb"\A\d+ *\n", b"", file.data()), policy=email.policy.default)
    headers = [(name, str(value)) for name, value in message.items() if not name.lower().startswith(_TECHNICAL)]
    seen = [f"{name}: {value}" for name, value in headers if name.lower() in _SHOWN]
    unseen = [f"{name}: {value}" for name, value in headers if name.lower() not in _SHOWN]
    attached, has_plain = list[_Attachment](), False
    for part in _leaves(message):
        kind, name, charset = part.get_content_type(), part.get_filename(), part.get_content_charset() or ""
        inner = part.get_payload()
        content = b"".join(map(bytes, inner)) if part.is_multipart() else part.get_payload(decode=True)  # type: ignore[arg-type]
        assert isinstance(content, bytes)
        charset = "" if charset in ("us-ascii", "unknown-8bit") else charset
        if kind in ("text/plain", "text/html") and not name:
            text = replace(file, stream=BytesIO(content), size=len(content), encoding=charset).text()
            shown, hidden = page_text(text) if kind == "text/html" else (text, "")
            (unseen if has_plain and kind == "text/html" else seen).append(shown)
            unseen.append(hidden)
            has_plain |= kind == "text/plain"
        elif not (_is_logo(part, content) or kind.endswith("-signature")):
            suffix = mimetypes.guess_extension(kind) or ""
            attached.append(_Attachment(name or f"part {len(attached) + 1}{suffix}", content, charset))
    yield from _with_attachments(file, seen, unseen, attached)


def mbox(file: File) -> Read:
    """`mailbox` opens a file for writing, and takes none from an archive."""
    file.stream.seek(0)
    message, number = BytesIO(), 0
    for line in chain(iter(lambda: file.stream.readline(limits.MAX_LINE), b""), [b"From - 00:00"]):
        if not _NEXT_MESSAGE.match(line):
            message.write(line)
            continue
        if message.tell():
            number += 1
            one = replace(file, source=f"{file.source}:{number}", stream=message, size=message.tell())
            yield from file.read(replace(one, name=f"{file.title}.eml"))
        message = BytesIO()


def msg(file: File) -> Read:
    from oxmsg import Message

    message = Message.load(file.data())
    people = [message.sender or "", *(f"{one.name} <{one.email_address}>" for one in message.recipients)]
    shown, hidden = page_text(message.html_body or "")
    seen = [f"Subject: {message.subject}", f"From: {people[0]}", f"To: {', '.join(people[1:])}", message.body or shown]
    attached = []
    for number, one in enumerate(message.attachments, 1):
        name = one.file_name or f"part {number}"
        if one.attached_by_value:
            attached.append(_Attachment(name, one.file_bytes or b""))
        else:
            yield Unread(f"{file.source}!{name}", "it is an Outlook item inside another; save it by itself")
    yield from _with_attachments(file, seen, [shown, hidden], attached)
    if message.body is None and message.html_body is None:
        raise Unreadable("its body is neither text nor HTML; save it as .eml")


def _with_attachments(file: File, seen: list[str], unseen: list[str], attached: list[_Attachment]) -> Read:
    """The mail may name whom an attachment is about, and the other way round."""
    text, inside = "\n\n".join(seen), file.around
    for name, content, encoding in attached:
        for one in file.inside(name, content, text[:WINDOW], encoding):
            if not isinstance(one, Unread) and len(inside) < WINDOW:
                inside += f"\n{one.title}\n{one.text}"
            yield one
    yield file.document(text, "\n".join([*unseen, *(one.name for one in attached)]))._replace(around=inside[:WINDOW])


def _leaves(part: EmailMessage) -> Iterator[EmailMessage]:
    """An attached mail stays whole."""
    if part.get_content_maintype() == "multipart" and part.is_multipart():
        for inner in part.iter_parts():
            assert isinstance(inner, EmailMessage)
            yield from _leaves(inner)
    else:
        yield part


def _is_logo(part: EmailMessage, content: bytes) -> bool:
    return part.get_content_maintype() == "image" and "Content-ID" in part and len(content) <= LOGO_BYTES
