"""What a request says in its address."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from scalecat.web.guards import Refusal

T = TypeVar("T")
MOST_DOCUMENTS = 500  # in one answer


class Query:
    def __init__(self, arguments: Mapping[str, list[bytes]]) -> None:
        self._arguments = arguments

    def text(self, name: str, default: str = "") -> str:
        """Not Tornado's `get_query_argument`, which alters an id's spaces and control characters."""
        values = self._arguments.get(name)
        return values[-1].decode(errors="replace") if values and values[-1] else default

    def number(self, name: str, default: int, most: int = MOST_DOCUMENTS) -> int:
        text = self.text(name, str(default))
        if not text.isdecimal() or len(text) > 9:
            raise Refusal(400, f"Give `{name}` as a whole number.")
        return min(int(text), most)

    def page(self, items: Sequence[T], usual: int) -> Sequence[T]:
        """The `n` items from `offset` on."""
        offset = self.number("offset", 0, 10**9)
        return items[offset : offset + self.number("n", usual)]
