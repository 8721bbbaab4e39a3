"""A file that is one document: plain text, or the words of an HTML page."""

import re

from selectolax.lexbor import LexborHTMLParser

from scalecat.sources import limits
from scalecat.sources.decoding import encoding_of, telling_line, undecodable
from scalecat.sources.records import Reading

_PAGE = re.compile(r"(^|\n)\s*<(!doctype html|html|head|title|body)[\s>]|</(a|h\d|p|title)>", re.IGNORECASE)
_UNSEEN = ["script", "style", "template"]
_WITHIN_WORDS = ["b", "big", "em", "font", "i", "mark", "small", "strong", "tt", "u", "wbr"]


def decode(data: bytes, reading: Reading) -> str:
    encoding = reading.options.encoding or encoding_of(data)
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError:
        raise limits.Unreadable(undecodable(encoding)) from None
    if not encoding.startswith("utf") and not text.isascii():
        reading.decoded(encoding, telling_line(text))
    return text


def is_page(text: str) -> bool:
    """Crawls often save pages without a suffix, after their HTTP headers."""
    return _PAGE.search(text, 0, 2048) is not None


def page_text(html: str) -> str:
    tree = LexborHTMLParser(html)
    tree.strip_tags(_UNSEEN)
    tree.unwrap_tags(_WITHIN_WORDS, delete_empty=True)
    tree.merge_text_nodes()
    return " ".join(tree.text(separator=" ").split())
