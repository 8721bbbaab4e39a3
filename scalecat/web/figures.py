"""An audit's figures for the page, in the words and cells that `count` prints."""

from scalecat.report.counts import (
    accuracy_in_words,
    change_rows,
    changes_in_words,
    chief_groups,
    count_cells,
    grouping_in_words,
    largest_first,
    plan_in_words,
    share_and_margin,
)
from scalecat.store.declared import Summary
from scalecat.web.documents import Json

SHOWN_GROUPS = 12
OFFERED_GROUPS = 200  # to compare


def _groups(counted: Summary) -> Json:
    groups, classes = chief_groups(counted, SHOWN_GROUPS), [row["label"] for row in largest_first(counted["totals"])]
    rows = {(row["label"], row["group"]): row for row in counted["counts"]}
    cells = [[name, *(share_and_margin(rows[name, group["group"]]) for group in groups)] for name in classes]
    return {
        "by": grouping_in_words(counted),
        "total": len(counted["groups"]),
        "names": [group["group"] for group in chief_groups(counted, OFFERED_GROUPS)],
        "header": ["class", *(group["group"] for group in groups)],
        "rows": [*cells, ["(documents)", *(f"{group['documents']:,}" for group in groups)]],
    }


def _changes(counted: Summary) -> Json:
    header, rows = change_rows(counted)
    return {"compared": counted["compared"], "words": list(changes_in_words(counted)), "header": header, "rows": rows}


def audit_figures(counted: Summary) -> Json:
    counts = [
        {key: row[key] for key in ("label", "count", "low", "high")} | {"cells": count_cells(row, counted)[:4]}
        for row in largest_first(counted["totals"])
    ]
    return {
        "counts": counts,
        "accuracy": accuracy_in_words(counted["audit"]),
        "plan": " ".join(plan_in_words(counted)),
        "groups": _groups(counted) if counted["by"] else None,
        "changes": _changes(counted) if counted["changes"] else None,
    }
