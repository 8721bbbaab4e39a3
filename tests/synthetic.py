"""Synthetic documents, and small helpers for looking at corpora."""

import dask.array as da
import numpy as np
import pyarrow as pa
from scipy import sparse

from scalecat import Workspace
from scalecat.experiments.draws import Split
from scalecat.labels.reading import read_for_training
from scalecat.sources.ingest import Source
from scalecat.sources.records import ReadOptions


def topics(count=800, shares=(1 / 3, 1 / 3, 1 / 3), seed=0, signal=0.25):
    """Each class mixes 150 words of its own into a common background, so few labels see few of them."""
    generator = np.random.default_rng(seed)
    codes = generator.choice(len(shares), count, p=shares)
    texts = [
        " ".join(
            f"topic{code}x{generator.integers(150)}" if generator.random() < signal else f"w{generator.zipf(1.3) % 500}"
            for _ in range(40)
        )
        for code in codes
    ]
    return Split.quarter_out(np.array(texts, object), np.array([f"class{code}" for code in codes], object), seed)


def in_blocks(X, rows):
    meta = sparse.csr_matrix((0, 0), dtype=X.dtype) if sparse.issparse(X) else None
    return da.from_array(X, chunks=(rows, *X.shape[1:]), asarray=False, meta=meta)


def read(*paths, **options):
    """The sources' records as (id, text, label)."""
    with Workspace() as work:
        corpus = read_for_training([Source(path, ReadOptions(**options)) for path in paths], work)
        table = pa.concat_tables([block.read() for block in corpus.blocks])
    return [(row["id"], row["text"], row["label"]) for row in table.to_pylist()]
