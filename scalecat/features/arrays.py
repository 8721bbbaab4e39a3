"""A corpus's views as Dask arrays, for use outside scalecat."""

from dataclasses import dataclass

import numpy as np

from scalecat.features.cache import ViewStore
from scalecat.features.views import REDUCED, TERMS, Viewer, projection
from scalecat.runtime.blocks import Blocks, DaskArray, to_dask
from scalecat.store.strings import from_buffers, to_buffers
from scalecat.text.documents import Strings


@dataclass(frozen=True)
class FeatureArrays:
    """Zarr-backed Dask arrays with a row per document, in input order, and the same known chunks."""

    ids: DaskArray  # strings; for texts in a list or an array, their positions
    terms: DaskArray  # blocks are SciPy CSR matrices
    reduced: DaskArray


def _packed(ids: Strings) -> dict[str, np.ndarray]:
    return dict(zip(("bytes", "offsets"), to_buffers(ids)))


def _unpacked(ids: dict[str, np.ndarray]) -> np.ndarray:
    return from_buffers(ids["bytes"], ids["offsets"]).to_numpy(zero_copy_only=False)


def feature_arrays(store: ViewStore, viewer: Viewer, ids: Blocks[Strings]) -> FeatureArrays:
    views, like = store.kept_views(viewer), viewer.tfidf.no_rows()
    return FeatureArrays(
        to_dask(store.keep("ids", ids.map(_packed), ids.key).map(_unpacked), np.empty(0, object), "ids"),
        to_dask(views[TERMS], like, TERMS),
        to_dask(views[REDUCED], projection(viewer.reducer, like)(like), REDUCED),
    )
