"""What `predict` gives for a Dask data frame. In a module of its own, since `dask.dataframe` is slow to import."""

import dask.dataframe as dd


class LazyLabels(dd.Series):
    """A Dask series that also has an array's `tolist`, which computes it."""

    def tolist(self) -> list[object]:
        return list(self.compute())
