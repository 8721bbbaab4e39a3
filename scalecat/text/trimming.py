"""Which part of each text counts. The words and the encoder see only that part."""

import re

import pyarrow as pa
import pyarrow.compute as pc
import quotequail

from scalecat.store.declared import Storable
from scalecat.text.documents import Strings

# quotequail takes a text line by line in Python, so it only gets those with a line that could begin a quotation:
# a marked line, a rule, a header such as "From: ", or an introduction that ends in a colon or an address.
_SIGN_OF_QUOTATION = r"(?m)^>|^\s*(---|___)|\n\*?[-\pL ]+:|[:>]\s*\n"
_MARKED_LINE = re.compile(r"^>.*\n?", re.MULTILINE)


def _outside_quotations(text: str) -> str:
    if parts := quotequail.unwrap(text):
        text = "\n".join(parts[name] for name in ("text_top", "text_bottom") if name in parts)
    return _MARKED_LINE.sub("", text).strip()  # answers may alternate with further quotations


def own_words(message: str) -> str:
    """The message without what it quotes. One that is nothing but a quotation keeps it."""
    if own := _outside_quotations(message):
        return own
    # A message that begins with its own headers looks like a forwarded one, so its body is taken alone.
    headers, _, body = message.replace("\r\n", "\n").partition("\n\n")
    if quotequail.unwrap(headers) and (own := _outside_quotations(body)) and own != body.strip():
        return f"{headers}\n\n{own}"
    return message


class Trimmer(Storable):
    """Turns a block of texts into the texts that count.

    Parameters
    ----------
    quotations : bool
        Pass over what a message quotes of earlier ones.
    """

    def __init__(self, quotations: bool = True) -> None:
        self.quotations = quotations

    def __call__(self, texts: Strings) -> Strings:
        if not self.quotations:
            return texts
        if isinstance(texts, pa.ChunkedArray):
            texts = texts.combine_chunks()
        may_quote = pc.match_substring_regex(texts, _SIGN_OF_QUOTATION).fill_null(False)
        trimmed = [own_words(text) for text in texts.filter(may_quote).to_pylist()]
        return pc.replace_with_mask(texts, may_quote, pa.array(trimmed, texts.type)) if trimmed else texts
