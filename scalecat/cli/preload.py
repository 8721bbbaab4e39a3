"""Imported once by the process that local workers are forked from, so that each starts warm."""

import gc

import distributed.nanny  # noqa: F401
import pyarrow as pa

import scalecat.categorizer  # noqa: F401
from scalecat.text.counts import count_terms
from scalecat.text.tokenizer import Tokenizer

count_terms(pa.array(["warm up"]), Tokenizer(), 1)
gc.freeze()  # a collection in a fork would touch, and so copy, every page of these modules
