"""Read sources in parallel into a corpus. In the order of the work:

source, listing    which files there are
planning, pieces   which task reads what
readers            a file is opened, unpacked and handed to its format
piece_store        a task stores its records as blocks, and reports
driver             the reports are added up
repeats            documents that occur twice are merged or reported
"""

from scalecat.sources.corpus import Corpus
from scalecat.sources.ingest.driver import ingest, read_sources
from scalecat.sources.ingest.source import Source
from scalecat.sources.records import ReadOptions

__all__ = ["Corpus", "ReadOptions", "Source", "ingest", "read_sources"]
