"""Python's own syntax, parsed by one thread at a time.

CPython 3.11 counts the depth of a syntax tree in one place for all threads. If a thread starts to parse while another
is parsing, the first raises SystemError.
"""

import ast
import threading
from typing import Any

_PARSING = threading.Lock()


def parse_module(source: bytes) -> ast.Module:
    with _PARSING:
        return ast.parse(source)


def parse_literal(source: str) -> Any:
    with _PARSING:
        return ast.literal_eval(source)
