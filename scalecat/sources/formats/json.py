"""JSON Lines and JSON arrays, and the records that Label Studio and Prodigy write in them."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.json

from scalecat.sources import limits
from scalecat.sources.columns import find_column, items_at, with_fields
from scalecat.sources.decoding import Utf8Stream, chunks, count_lines, undecodable
from scalecat.sources.formats.text import parse_lines
from scalecat.sources.label_sets import by_position, chosen_names, stored_set
from scalecat.sources.limits import Unreadable
from scalecat.sources.records import BadRecord, Columns, Reading, ReadOptions, Record, from_columns, gathered

_TOO_DEEP = "a value is nested deeper than about 1,000 levels, or is too long a number. Flatten the record"
_ARROW_TYPES = {str: "large_string", type(None): "large_string", int: "int64", float: "float64", bool: "bool"}
HALVES = "{:,} records hold half of a character, such as a cut emoji. They were kept, with U+FFFD in its place"
DISAGREED = "{:,} tasks have annotations that disagree. The one marked as ground truth was read, or else the latest"
NO_CLASS = "{:,} annotations hold only spans, ratings or free text, which are not read as classes"
_HALF = re.compile("[\ud800-\udfff]")
_ESCAPED_HALF = re.compile(r"\\u[dD][89a-fA-F]")
_NEXT_VALUE = re.compile(r"[^\s,]")
_PAIR = re.compile(rb"\s*[01](\.0)?\s*,\s*[01](\.0)?\s*")
_AS_ZEROS = bytes.maketrans(b"-123456789", b"0" * 10)
_SPREAD_OUT = re.compile(rb"\s*(\[\s*[{\]]|\{\s*[\r\n])")


def is_task(record: dict[str, Any]) -> bool:
    """Whether Label Studio wrote this."""
    if not isinstance(record.get("data"), dict) or "text" in record:
        return False
    return any(isinstance(record.get(key), list) for key in ("annotations", "completions", "predictions"))


def _objects(items: object) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _answers(annotation: dict[str, Any]) -> dict[str, list[object]]:
    """The names chosen, by question."""
    answers: dict[str, list[object]] = {}
    for result in _objects(annotation.get("result")):
        if isinstance(result.get("value"), dict) and (chosen := chosen_names(result["value"])) is not None:
            answers[str(result.get("from_name", "label"))] = sorted(chosen, key=str)
    return answers


def _submitted(task: dict[str, Any]) -> list[dict[str, Any]]:
    """The annotations that count, with the one that decides last."""
    annotations = _objects(task.get("annotations") or task.get("completions"))
    annotations = [one for one in annotations if not (one.get("was_cancelled") or one.get("skipped"))]
    return sorted(annotations, key=lambda one: (bool(one.get("ground_truth")), str(one.get("updated_at") or "")))


def nothing_ticked(task: dict[str, Any], label_columns: Sequence[str], has_label: bool) -> bool:
    """Whether the task was submitted without a choice. Label Studio then leaves the question out of the result."""
    annotations = _submitted(task)
    if not annotations:
        return False
    if annotations[-1].get("result") == []:
        return not any(name in task["data"] for name in label_columns or ["label"])
    return not has_label and any(map(_answers, annotations))


def task_record(task: dict[str, Any], label_columns: Sequence[str], notes: Counter[str]) -> dict[str, Any]:
    """A task with its data as columns, and a column for each question. Without `label_columns`, one is the label.

    Cancelled annotations, drafts and a model's predictions are no labels.
    """
    answers: dict[str, list[object]] = {}
    disagreed = False
    for annotation in _submitted(task):
        choices = _answers(annotation)
        if annotation.get("result") and not choices:
            notes[NO_CLASS] += 1
        disagreed |= any(answers.get(question, names) != names for question, names in choices.items())
        answers.update(choices)
    if disagreed:
        notes[DISAGREED] += 1
    if not label_columns and answers and "label" not in answers:
        if len(answers) > 1:
            questions = ", ".join(map(repr, answers))
            raise Unreadable(f"the task answers several questions ({questions}). Name one with --label-column")
        answers = {"label": next(iter(answers.values())), **answers}
    return {**task, **task["data"], **answers}


def is_prodigy(record: dict[str, Any]) -> bool:
    return "answer" in record and ("_task_hash" in record or "_input_hash" in record or "_view_id" in record)


def answered(record: dict[str, Any]) -> dict[str, Any]:
    """The record with only the labels that were accepted. `accept` holds the options that were ticked."""
    if record["answer"] != "accept":
        return {**record, "label": None, "accept": None}
    if "accept" in record and record.get("_view_id") != "classification":  # that view asks about `label` itself
        return {**record, "label": record["accept"]}
    return {"label": None, **record}


class NoText(Unreadable):
    """A record lacks the text column."""


class Objects:
    """Picks records out of JSON objects, whose keys may differ from one to the next."""

    def __init__(self, reading: Reading, pairs: bool = False) -> None:
        self.reading = reading
        self.pairs = pairs  # see `by_position`
        self.columns: dict[tuple[str, ...], Columns] = {}
        self.paths = reading.options.paths

    def inside(self, value: object) -> Iterable[Any]:
        """The objects that are records: the value itself, unless the text's path leads through a list."""
        texts = self.reading.options.text_column
        return items_at(value, texts[0]) if texts and "." in texts[0] else (value,)

    def record(self, value: object) -> Record:
        if not isinstance(value, dict):
            raise Unreadable('this is not a JSON object. Write each record as {"text": ...}')
        reading, options, task = self.reading, self.reading.options, None
        own_columns = value if reading.own_columns else {}
        if is_task(value):
            task = value
            if reading.own_columns or not reading.use_labels:  # No question need be chosen for the label.
                value = task_record(task, options.label_columns or ["label"], Counter())
                own_columns = value if reading.own_columns else {}
            if reading.use_labels:
                value = task_record(task, options.label_columns, reading.notes)
        elif is_prodigy(value):
            value = answered(value)
        if self.paths:
            value = with_fields(value, self.paths)
        columns, row = self._columns_of(value), [*value.values()]
        if options.multi_label and reading.use_labels:
            if task and nothing_ticked(task, options.label_columns, has_label=bool(columns.labels)):
                return *columns.record(row, {})[:2], stored_set([]), own_columns
            for at in columns.labels:
                if isinstance(row[at], list):
                    row[at] = by_position(row[at], self.pairs)
        return columns.record(row, own_columns)

    def _columns_of(self, value: dict[str, Any]) -> Columns:
        keys = tuple(value)
        if keys not in self.columns:
            try:
                self.columns[keys] = self.reading.choose(keys)
            except Unreadable as problem:
                if any(find_column(keys, name) is not None for name in self.reading.options.text_column or ["text"]):
                    raise
                for key, items in value.items():
                    if isinstance(items, list) and items and isinstance(items[0], dict) and "text" in items[0]:
                        raise NoText(f"{problem}. For the records in the list {key!r}, that is '{key}.text'") from None
                raise NoText(problem) from None
        return self.columns[keys]


def holds_pairs(head: bytes, options: ReadOptions) -> bool:
    """Whether the lists of labels at the start of a JSON file differ, and are all pairs of 0 and 1."""
    if not options.multi_label:
        return False
    key = re.escape((options.label_columns or ["label"])[0].rpartition(".")[2].encode())
    lists = set(re.findall(rb'"%s"\s*:\s*\[([^\]]+)\]' % key, head, re.IGNORECASE))
    return len(lists) > 1 and all(map(_PAIR.fullmatch, lists))


def is_spread_out(head: bytes) -> bool:
    """Whether this is an array or indented objects, and not one object per line. The suffix often lies."""
    return _SPREAD_OUT.match(head) is not None


def read_json(stream: Utf8Stream, reading: Reading, may_skip: str | None = None) -> Iterator[pa.Table]:
    """`may_skip` is the file's name if it is one of several. Exports hold lists of users and the like too."""
    pairs = holds_pairs(stream.head, reading.options)
    if is_spread_out(stream.head):
        return gathered(_array_records(stream, Objects(reading, pairs), may_skip))
    return read_json_lines(stream, reading, pairs)


def read_json_lines(stream: Utf8Stream, reading: Reading, pairs: bool = False) -> Iterator[pa.Table]:
    def parse(line: bytes) -> list[Record]:
        return [*map(objects.record, objects.inside(_parse_line(line, reading)))]

    for data in chunks(stream, reading.options.block_bytes):
        objects = Objects(reading, pairs)
        yield _parse_uniform(data, reading) or parse_lines(data, parse, reading, stream.encoding)


def _parse_uniform(data: bytes, reading: Reading) -> pa.Table | None:
    """Arrow is five times as fast, for flat records that all have the first one's keys and types."""
    try:
        first = orjson.loads(data[: data.find(b"\n") + 1])
        schema = pa.schema([(key, _ARROW_TYPES[type(value)]) for key, value in first.items()])
        if is_prodigy(first) or any(path not in first for path in reading.options.paths):
            return None
        columns = reading.choose(schema.names)
        table = pyarrow.json.read_json(
            pa.py_buffer(data),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="error"),
        )
        table.validate(full=True)
        read = range(len(schema)) if reading.own_columns else columns.used
        is_rounded = any(pa.types.is_floating(schema.types[at]) for at in read)
        if len(table) != count_lines(data) or is_rounded or any(table.column(at).null_count for at in columns.text):
            return None
        records = from_columns(schema.names, table.column, reading)
    except (ValueError, KeyError, AttributeError, Unreadable, pa.ArrowException):
        return None
    reading.position += len(table)
    return records


def _parse_line(line: bytes, reading: Reading) -> object:
    """orjson is quicker than the standard library, but refuses NaN and rounds integers beyond 64 bits."""
    if b"0" * 20 not in line.translate(_AS_ZEROS):
        try:
            return orjson.loads(line)
        except orjson.JSONDecodeError:
            pass
    text = line.decode()
    try:
        return _mended(json.loads(text), text, reading)
    except json.JSONDecodeError as error:
        problem = f"this is not valid JSON ({error.msg}: column {error.colno}). Write one whole object per line"
        raise Unreadable(problem) from None
    except (RecursionError, ValueError):
        raise Unreadable(_TOO_DEEP) from None


def _mended(value: object, text: str, reading: Reading) -> object:
    """The standard library's parser lets half of a character through from the `text`, as in a tweet that was cut."""
    if not _ESCAPED_HALF.search(text):
        return value
    whole, halves = _HALF.subn("\ufffd", json.dumps(value, ensure_ascii=False))
    reading.notes[HALVES] += halves > 0
    return json.loads(whole) if halves else value


def _values(stream: Utf8Stream, reading: Reading) -> Iterator[tuple[object, str]]:
    """Each value with its JSON. After a syntax error no next record can be found, so it is never skipped."""
    parser, decoder = json.JSONDecoder(), codecs.getincrementaldecoder("utf-8")("surrogateescape")
    text, in_array, ended = "", False, False
    while not ended:
        data = stream.read(max(min(reading.options.block_bytes, 2**22), len(text)))
        ended, at = not data, 0
        text += decoder.decode(data, final=ended)
        while match := _NEXT_VALUE.search(text, at):
            at = match.start()
            if text[at] == ("]" if in_array else "["):
                in_array, at = not in_array, at + 1
                continue
            try:
                value, end = parser.raw_decode(text, at)
                source = text[at:end]
                value = _mended(value, source, reading)
            except json.JSONDecodeError as error:
                if not ended and len(text) - at <= limits.RECORD_BYTES:
                    break  # the rest of it may yet come
                problem = f"this is not valid JSON ({error.msg}), or is past the limit of 64 MiB. Correct the record"
                raise BadRecord(reading.file, "record", reading.position + 1, problem) from None
            except (RecursionError, ValueError):
                raise BadRecord(reading.file, "record", reading.position + 1, _TOO_DEEP) from None
            yield value, source
            at, reading.position = end, reading.position + 1
        text = text[at:] if match else ""
    if in_array:
        raise Unreadable(f"the array is not closed after record {reading.position:,}. Check that the file is whole")


def _array_records(stream: Utf8Stream, objects: Objects, may_skip: str | None) -> Iterator[Record]:
    reading = objects.reading
    textless: list[tuple[int, str, str]] = []  # records that are bad only if another one turns out to have a text
    for value, text in _values(stream, reading):
        if not text.isascii() and _HALF.search(text):  # bytes that did not decode
            reading.reject("record", 1, undecodable(stream.encoding), text)
            continue
        for one in objects.inside(value):
            try:
                record = objects.record(one)
            except Unreadable as fault:
                content = text if one is value else json.dumps(one, ensure_ascii=False)
                if not (may_skip and isinstance(fault, NoText)):
                    reading.reject("record", 1, fault, content)
                elif len(textless) <= (limits.MOST_SKIPPED if reading.options.skip_bad else 0):
                    textless.append((reading.position + 1, str(fault), content))
                continue
            for position, problem, content in textless:
                reading.reject("record", position - reading.position, problem, content)
            textless, may_skip = [], None
            yield record
    if may_skip and textless:
        reading.skipped.append(may_skip)
