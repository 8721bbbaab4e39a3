"""The subject and body of an e-mail, and the messages of a mailbox."""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from email import errors, message_from_bytes, policy
from email.header import decode_header
from email.message import MIMEPart

import webencodings

from scalecat.sources import limits
from scalecat.sources.decoding import chunks
from scalecat.sources.formats.text import decode, page_text
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import BadRecord, Reading

ATTACHMENTS = "{:,} attachments of e-mails were not read. To read them, save them as files"
_ENCRYPTED = ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime")
_BROKEN = (errors.StartBoundaryNotFoundDefect, errors.CloseBoundaryNotFoundDefect, errors.NoBoundaryInMultipartDefect)
_DAMAGED = "the e-mail is damaged or cut short. Export it again"

# With its time of day, which tells it from a sentence that the writer did not escape.
_SEPARATOR = re.compile(rb"^From (?:-? *\r?|[^\n]* \d\d?:\d\d[^\n]*\d{4}[^\n]*)\n(?=[!-9;-~]+:)", re.MULTILINE)
_ESCAPED = re.compile(rb"^>(>*From )", re.MULTILINE)
_END_OF_HEADERS = re.compile(rb"\n\r?\n")
_STATUS = re.compile(rb"^X-Mozilla-Status(2?): *([0-9a-f]+)", re.MULTILINE | re.IGNORECASE)
_DELETED_BIT = {b"": 0x8, b"2": 0x200000}  # in each of Thunderbird's two headers
DELETED = "{:,} e-mails are marked as deleted, and were not read"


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
    return decode_as(data, part.get_content_charset("ascii"), reading)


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
        return "".join(decode_as(word, name or of_body, reading) for word, name in words)
    except Unreadable:  # a subject that was cut within a character does not spoil the e-mail
        return subject


def decode_as(data: bytes, charset: str, reading: Reading) -> str:
    """Mail programs and servers use the web's names for character sets, some of which Python lacks."""
    with suppress(LookupError, UnicodeError):
        return data.decode(charset)
    if (known := webencodings.lookup(charset)) and not charset.endswith("ascii"):  # the web takes ASCII for cp1252
        with suppress(UnicodeError):
            return str(known.codec_info.decode(data)[0])
    return decode(data, reading)


def is_mailbox(head: bytes) -> bool:
    return _SEPARATOR.match(head) is not None


def _is_deleted(message: bytes) -> bool:
    """Thunderbird only marks a deleted or moved e-mail, until the mailbox is compacted."""
    headers = _END_OF_HEADERS.split(message, maxsplit=1)[0]
    return any(int(flags, 16) & _DELETED_BIT[which] for which, flags in _STATUS.findall(headers))


def _last_start(data: bytes) -> int:
    return max((match.start() for match in _SEPARATOR.finditer(data)), default=0)


def messages(stream: limits.Readable, reading: Reading) -> Iterator[bytes]:
    """Python's `mailbox` needs a local path, and this may be a stream from anywhere."""
    try:
        for data in chunks(stream, 2**22, _last_start):
            for message in filter(bytes.strip, _SEPARATOR.split(data)):
                if _is_deleted(message):
                    reading.notes[DELETED] += 1
                else:
                    yield _ESCAPED.sub(rb"\1", message)
                reading.position += 1
    except limits.TooLong:
        problem = f"the e-mail is longer than the limit of {limits.RECORD_BYTES >> 20} MiB. Remove its attachments"
        raise BadRecord(reading.file, "record", reading.position + 1, problem) from None
