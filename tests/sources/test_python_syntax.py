"""Threads that parse Python at once, which CPython 3.11 answers with a SystemError if one interrupts another."""

import gc
import time
from concurrent.futures import ThreadPoolExecutor

from scalecat.experiments.docstrings import docstrings
from scalecat.sources.label_sets import split_cell


def nested(depth, function, argument):
    return nested(depth - 1, function, argument) if depth else function(argument)


def in_threads(function, argument):
    """Four calls at different depths of the stack. Each collection of garbage lets another thread run."""

    def pause(phase, info):
        time.sleep(0.0001)

    gc.callbacks.append(pause)
    try:
        with ThreadPoolExecutor(4) as pool:
            return list(pool.map(lambda depth: nested(depth, function, argument), range(4)))
    finally:
        gc.callbacks.remove(pause)


def test_threads_read_cells_that_pandas_wrote():
    names = [f"label {number}" for number in range(20_000)]
    assert in_threads(split_cell, repr(names)) == [names] * 4


def test_threads_read_the_docstrings_of_the_demo():
    alone = docstrings("zarr.core")
    assert alone
    assert in_threads(docstrings, "zarr.core") == [alone] * 4
