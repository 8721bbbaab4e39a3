"""The words of an HTML page."""

import re

from selectolax.lexbor import LexborHTMLParser

_PAGE = re.compile(r"(^|\n)\s*<(!doctype html|html|head|title|body)[\s>]|</(a|h\d|p|title)>", re.IGNORECASE)
_UNSEEN = ["script", "style", "template"]
_WITHIN_WORDS = ["b", "big", "em", "font", "i", "mark", "small", "strong", "tt", "u", "wbr"]


def is_page(text: str) -> bool:
    """Crawls often save pages without a suffix, after their HTTP headers."""
    return _PAGE.search(text, 0, 2048) is not None


def page_text(html: str) -> str:
    tree = LexborHTMLParser(html)
    tree.strip_tags(_UNSEEN)
    tree.unwrap_tags(_WITHIN_WORDS, delete_empty=True)
    tree.merge_text_nodes()
    return " ".join(tree.text(separator=" ").split())
