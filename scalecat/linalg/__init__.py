"""Numerical kernels over one block. Nothing here knows of Dask."""
