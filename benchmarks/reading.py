"""`ingest` of a large CSV and of a gzip JSONL as large, beside PyArrow only reading them. Synthetic, from `grown`."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.json

from benchmarks import grown
from benchmarks.measure import SCALECAT, run

SCHEMA = pa.schema([(name, pa.string()) for name in ("id", "text", "label")])


def read_jsonl(path: Path) -> Any:
    return pyarrow.json.open_json(path, parse_options=pyarrow.json.ParseOptions(explicit_schema=SCHEMA))


def read_csv(path: Path) -> Any:
    multiline, types = (
        pyarrow.csv.ParseOptions(newlines_in_values=True),
        pyarrow.csv.ConvertOptions(column_types=SCHEMA),
    )
    return pyarrow.csv.open_csv(path, parse_options=multiline, convert_options=types)


def compare(path: Path, megabytes: float, read: Any) -> None:
    done = run(*SCALECAT, "ingest", path, "-o", path.with_name("corpus.zarr"), "--workers", 2, memory=True)
    start = time.perf_counter()
    rows = sum(len(batch) for batch in read(path))
    ours, peer = megabytes / done.seconds, megabytes / (time.perf_counter() - start)
    print(
        f"{path.name}, {megabytes:,.0f} MB, {rows:,} records: {ours:.0f} MB/s, PyArrow {peer:.0f} MB/s "
        f"({ours / peer:.2f}x); largest process {done.largest_gib:.2f} GiB",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=500_000)
    documents = parser.parse_args().documents
    with tempfile.TemporaryDirectory() as scratch:
        run(*SCALECAT, "ingest", grown.corpus(Path(scratch), 300), "-o", Path(scratch, "small.zarr"))  # compile
        jsonl, table = grown.corpus(Path(scratch), documents), Path(scratch, "grown.csv")
        with pyarrow.csv.CSVWriter(table, SCHEMA) as writer:
            for batch in read_jsonl(jsonl):
                writer.write(batch)
        compare(table, table.stat().st_size / 1e6, read_csv)
        megabytes = jsonl.stat().st_size / 1e6
        run("gzip", "-1", jsonl)
        compare(jsonl.with_suffix(".jsonl.gz"), megabytes, read_jsonl)
