"""The subject and body of an e-mail."""

import codecs
from collections.abc import Iterator
from contextlib import suppress
from email import errors, message_from_bytes, policy
from email.header import decode_header
from email.message import MIMEPart

import webencodings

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
    yield _subject(part, reading)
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
    return _decoded(data, part.get_content_charset("ascii"), reading)


def _subject(part: MIMEPart, reading: Reading) -> str:
    """Python puts U+FFFD for raw bytes that are not UTF-8, and for character sets that it knows by other names."""
    subject = str(part["subject"] or "")
    if "\ufffd" not in subject:
        return subject
    raw = next(value for name, value in part.raw_items() if name.lower() == "subject")
    # Latin-1 carries each byte through `decode_header` unchanged.
    line = "".join(raw.splitlines()).encode(errors="surrogateescape").decode("latin-1")
    of_body = next(filter(None, part.get_charsets()), "utf-8")
    words = [(word.encode("latin-1") if isinstance(word, str) else word, name) for word, name in decode_header(line)]
    try:
        return "".join(_decoded(word, name or of_body, reading) for word, name in words)
    except Unreadable:  # a subject that was cut within a character does not spoil the e-mail
        return subject


def _decoded(data: bytes, charset: str, reading: Reading) -> str:
    """Mail programs use the web's names for character sets, some of which Python lacks."""
    with suppress(LookupError, UnicodeError):
        return data.decode(charset)
    if (known := webencodings.lookup(charset)) and not charset.endswith("ascii"):  # the web takes ASCII for cp1252
        with suppress(UnicodeError):
            return str(known.codec_info.decode(data)[0])
    return decode(data, reading)
