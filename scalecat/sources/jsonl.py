"""JSON Lines."""

import json
from typing import Any

import orjson
import pyarrow as pa

from scalecat.sources.decoding import undecodable
from scalecat.sources.records import Columns, Reading, Unreadable, from_rows, pick


class Objects:
    """Picks records out of JSON objects, whose keys may differ from one to the next."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.columns: dict[tuple[str, ...], Columns] = {}

    def pick(self, value: Any) -> tuple[str, str, str]:
        if not isinstance(value, dict):
            raise Unreadable('this is not a JSON object. Write each record as {"text": ...}')
        keys = tuple(value)
        if keys not in self.columns:
            self.columns[keys] = self.reading.choose(keys)
        return pick([*value.values()], self.columns[keys], self.reading.use_labels)


def _parse_slowly(line: bytes) -> Any:
    """What the standard library writes and orjson does not read, NaN above all; or the fault."""
    try:
        value = json.loads(line.decode())
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeDecodeError:
        raise Unreadable(undecodable("UTF-8")) from None
    except UnicodeEncodeError:
        raise Unreadable("a \\u escape is half of a character. Remove it or add the other half") from None
    except json.JSONDecodeError as error:
        raise Unreadable(
            f"this is not valid JSON ({error.msg}: column {error.colno}). Write one whole object per line"
        ) from None
    except (RecursionError, ValueError):
        raise Unreadable("a value is nested too deeply or is too long a number. Flatten the record") from None
    return value


def parse_jsonl(data: bytes, reading: Reading) -> pa.Table:
    objects, rows = Objects(reading), []
    lines = data.splitlines()
    for number, line in enumerate(lines, 1):
        if not line or line.isspace():
            continue
        try:
            try:
                row = objects.pick(orjson.loads(line))
                if max(len(row[0]), len(row[2])) > 18 and any(field.lstrip("-").isdigit() for field in row[::2]):
                    row = objects.pick(_parse_slowly(line))  # orjson rounds integers beyond 64 bits
            except orjson.JSONDecodeError:
                row = objects.pick(_parse_slowly(line))
            rows.append(row)
        except Unreadable as problem:
            reading.reject("line", number, problem)
    reading.position += len(lines)
    return from_rows(rows)
