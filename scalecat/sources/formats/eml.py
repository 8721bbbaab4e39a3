"""The subject and body of an e-mail."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from email import errors, message_from_bytes, policy
from email.message import MIMEPart

from scalecat.sources.formats.html import page_text
from scalecat.sources.formats.text import decode
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import Reading

ATTACHMENTS = "{:,} attachments of e-mails were not read. To read them, save them as files"
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_BROKEN = (errors.StartBoundaryNotFoundDefect, errors.CloseBoundaryNotFoundDefect, errors.NoBoundaryInMultipartDefect)
_DAMAGED = "the e-mail is damaged or cut short. Export it again"


def mail_text(data: bytes, reading: Reading) -> str:
    try:
        message = message_from_bytes(data.removeprefix(codecs.BOM_UTF8), policy=policy.default)
        if not message.keys():
            raise Unreadable("this is no e-mail, since it has no headers. Check the file, or name its --format")
        texts = [text.strip() for text in _texts(message, reading)]
    except (errors.MessageError, IndexError, AttributeError, RecursionError, ValueError):  # malformed headers
        raise Unreadable(_DAMAGED) from None
    return "\n".join(filter(None, texts)).replace("\r\n", "\n")


def _texts(part: MIMEPart, reading: Reading) -> Iterator[str]:
    kind = part.get_content_type()
    yield str(part["subject"] or "")
    if part.is_attachment() and kind not in (*_ENCRYPTED, "message/rfc822"):
        reading.notes[ATTACHMENTS] += 1
    elif kind in _ENCRYPTED:
        raise Unreadable("the e-mail is encrypted or wrapped in S/MIME. Export it as plain mail")
    elif any(isinstance(defect, _BROKEN) for defect in part.defects):
        raise Unreadable(_DAMAGED)
    elif kind == "multipart/alternative":  # the same words in several forms, the plainest first
        forms = ("\n".join(_texts(form, reading)) for form in part.iter_parts())
        yield next((text for text in forms if text.strip()), "")
    elif part.is_multipart():  # a forwarded message too
        for inner in part.get_payload():
            if isinstance(inner, MIMEPart):
                yield from _texts(inner, reading)
    elif kind in ("text/plain", "text/html"):
        text = _body(part, reading)
        if text.lstrip().startswith("-----BEGIN PGP MESSAGE-----"):
            raise Unreadable("the e-mail is encrypted. Export it as plain mail")
        yield page_text(text) if kind == "text/html" else text
    else:
        reading.notes[ATTACHMENTS] += 1


def _body(part: MIMEPart, reading: Reading) -> str:
    """In the character set that the part names. Where that is missing or wrong, as any other file is read."""
    data = part.get_payload(decode=True)
    if not isinstance(data, bytes) or any(isinstance(d, errors.InvalidBase64LengthDefect) for d in part.defects):
        raise Unreadable(_DAMAGED)
    with suppress(LookupError, UnicodeError):
        return data.decode(part.get_content_charset("ascii"))
    return decode(data, reading)
