"""Read sources in parallel into a corpus. A source takes four steps, and each imports only from earlier ones.

1. list    `listing` finds its `File`s
2. plan    a `source` holds them, and shares them out into pieces, one for each task. `opening` opens a file, here and
           in step 3, and stops the run if the file is no longer as it was listed
3. read    `reading` turns a piece into tables of records
4. store   the `driver` has those written as blocks, with any own columns that were asked for, and makes the corpus

Afterwards `columns` lines the stored columns up with that corpus.
"""

from scalecat.sources.columns import ALL
from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest.driver import ingest, read_sources
from scalecat.sources.ingest.source import Source
from scalecat.sources.records import ReadOptions

__all__ = ["ALL", "Corpus", "ReadOptions", "Source", "ingest", "read_sources"]
