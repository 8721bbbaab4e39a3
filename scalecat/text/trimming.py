"""Which part of each text counts. The words and the encoder see only that part."""

import re

import pyarrow as pa
import pyarrow.compute as pc
import quotequail

from scalecat.store.declared import Storable
from scalecat.text.boilerplate import without_boilerplate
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


def _without_quotations(texts: pa.Array) -> pa.Array:
    may_quote = pc.match_substring_regex(texts, _SIGN_OF_QUOTATION).fill_null(False)
    trimmed = [own_words(text) for text in texts.filter(may_quote).to_pylist()]
    return pc.replace_with_mask(texts, may_quote, pa.array(trimmed, texts.type)) if trimmed else texts


class Trimmer(Storable):
    """Turns a block of texts into the texts that count.

    Parameters
    ----------
    quotations : bool
        Pass over what a message quotes of earlier ones.
    boilerplate : tuple of int
        Pass over the sentences of these templates. They are hashes, so that a model holds no text.
    """

    def __init__(self, quotations: bool = True, boilerplate: tuple[int, ...] = ()) -> None:
        self.quotations = quotations
        self.boilerplate = boilerplate

    def __call__(self, texts: Strings) -> Strings:
        if isinstance(texts, pa.ChunkedArray):
            texts = texts.combine_chunks()
        if self.quotations:
            texts = _without_quotations(texts)
        return without_boilerplate(texts, self.boilerplate) if self.boilerplate else texts
