"""Whole files that read themselves, for `outputs.tables`."""

from collections.abc import Iterator

import pyarrow as pa

from scalecat.sources.ingest import planning
from scalecat.sources.ingest.reading import read_piece
from scalecat.sources.records import Reading


class WholeFiles(planning.WholeFiles):
    def read(self, reading: Reading) -> Iterator[pa.Table]:
        return read_piece(self, reading)
