"""`predict -o FOLDER/` on 100 files, and again after one more has come: `python -m benchmarks.rerun`.

The documents are synthetic, from `grown`. The start is the time of predicting one document into a folder.
"""

import argparse
import json
import tempfile
from itertools import islice
from pathlib import Path

from benchmarks import grown
from benchmarks.measure import SCALECAT, run


def rerun(folder: Path, documents: int) -> None:
    per_file, model, files = documents // 100, folder / "model", folder / "files"
    corpus = grown.corpus(folder, 102 * per_file)
    run(*SCALECAT, "train", corpus, "-o", model, "--embeddings", "none")
    files.mkdir()

    def predict(source: Path) -> tuple[float, int]:
        done = run(*SCALECAT, "predict", model, source, "-o", f"{folder}/{source.stem}-parts/", "--json")
        return done.seconds, json.loads(done.stdout)["files_scored"]

    start = float("inf")
    for _ in range(3):
        (folder / "one.jsonl").write_text('{"text": "A fine film."}\n')  # anew, or it would not be scored
        start = min(start, predict(folder / "one.jsonl")[0])
    with open(corpus, "rb") as lines:
        for number in range(1, 101):
            (files / f"{number:03}.jsonl").write_bytes(b"".join(islice(lines, per_file)))
        first = predict(files)[0] - start
        print(f"{documents:,} documents: the start takes {start:.2f} s, and the first run {first:.2f} s more")
        for place, name in ("last", "101.jsonl"), ("first", "000.jsonl"):
            (files / name).write_bytes(b"".join(islice(lines, per_file)))
            seconds, scored = predict(files)
            ratio = (seconds - start) / first
            print(f"  1% more, {place} in order: {scored} file scored in {seconds - start:.2f} s, {ratio:.3f} of that")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=1_000_000)
    with tempfile.TemporaryDirectory() as scratch:
        rerun(Path(scratch), parser.parse_args().documents)
