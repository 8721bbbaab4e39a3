"""The Dask array that estimators return. It is apart from `blocks.py` because dask.array is slow to import."""

import dask.array as da

from scalecat.runtime.blocks import Blocks


class BlockArray(da.Array):
    """A Dask array that remembers its recipe, so that a pass can fuse with it."""

    recipe: Blocks
