"""`train --cache` on a synthetic corpus, and again with 20 more labels. The goal is a third of the time or less."""

import argparse
import json
import shutil
import tempfile
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks import corpora, grown
from benchmarks.measure import SCALECAT, run

LABELS, MORE = 200, 20


def pile_and_labels(folder: Path, count: int) -> tuple[Path, list[dict[str, str]]]:
    """The grown corpus, with its first 20 made-up documents replaced by real reviews, and those reviews labelled."""
    split = corpora.imdb()
    unused = np.equal(split.draw(LABELS, seed=0)[: len(split.labels)], None)
    rows = np.random.default_rng(0).choice(np.flatnonzero(unused), MORE, replace=False)
    records = [{"id": str(LABELS + i), "text": split.texts[r], "label": split.labels[r]} for i, r in enumerate(rows)]
    pile = grown.corpus(folder, count)
    edit(pile, [{**record, "label": ""} for record in records])
    return pile, records


def lines(records: list[dict[str, str]]) -> bytes:
    return "".join(f"{json.dumps(record)}\n" for record in records).encode()


def edit(pile: Path, records: list[dict[str, str]]) -> None:
    """Put `records` in place of the lines that follow the pile's first labels."""
    edited = pile.with_suffix(".edited")
    with open(pile, "rb") as old, open(edited, "wb") as new:
        head = list(islice(old, LABELS + len(records)))
        new.writelines([*head[:LABELS], lines(records)])
        shutil.copyfileobj(old, new)
    edited.replace(pile)


def train(folder: Path, sources: list[Path], expected: tuple[int, int]) -> float:
    done = run(*SCALECAT, "train", *sources, "-o", folder / "model", "--cache", folder / "cache", "--json")
    summary = json.loads(done.stdout)
    if (found := (summary["documents"], summary["labelled"])) != expected:
        raise RuntimeError(f"Trained on {found} documents and labels, not {expected}.")
    return done.seconds


def compare(folder: Path, count: int) -> None:
    small = grown.corpus(folder, 1000)
    run(*SCALECAT, "train", small, "-o", folder / "warm")  # compile, which would flatter the ratio
    pile, records = pile_and_labels(folder, count)
    first = train(folder, [pile], (count, LABELS))
    size = sum(path.stat().st_size for path in (folder / "cache").rglob("*") if path.is_file())
    print(f"first train on {count:,} synthetic documents: {first:.1f} s, cache {size / 2**20:,.0f} MiB", flush=True)

    def again(how: str, *sources: Path) -> None:
        seconds = train(folder, list(sources), (count, LABELS + MORE))
        print(f"{MORE} more labels {how}: {seconds:.1f} s, {seconds / first:.2f} of the first (goal 0.33)", flush=True)

    sheet = folder / "sheet.jsonl"
    sheet.write_bytes(lines(records))
    again("in a second source", pile, sheet)
    edit(pile, records)
    again("edited into the same file", pile)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=1_000_000)
    parser.add_argument("--folder", help="where the corpus and the cache lie meanwhile (default: the temporary folder)")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.folder) as scratch:
        compare(Path(scratch), args.documents)
