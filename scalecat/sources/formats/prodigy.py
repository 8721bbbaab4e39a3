"""Prodigy's records, in which `label` is what the annotator was asked about, and `answer` says whether it holds."""

from typing import Any


def is_prodigy(record: dict[str, Any]) -> bool:
    return "answer" in record and ("_task_hash" in record or "_input_hash" in record or "_view_id" in record)


def answered(record: dict[str, Any]) -> dict[str, Any]:
    """The record with only the labels that were accepted. `accept` holds the options that were ticked."""
    if record["answer"] != "accept":
        return {**record, "label": None, "accept": None}
    return {"label": record.get("accept"), **record}
