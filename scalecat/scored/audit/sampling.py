"""Which documents an audit asks for: priority sampling (Duffield, Lund and Thorup, 2007).

A document's priority is a random number divided by its rate, and an audit takes the lowest priorities.
So its first rows are a smaller audit, and a longer audit extends a shorter one.
"""

from typing import NamedTuple

import numpy as np

from scalecat.store.hashing import hash_numbers

SEEDS = 2**16  # seeds count modulo this, so that a sheet's seed can be found by trying them all
DISTRUST = 0.2  # the part of each probability that is replaced by the class's share, in case the model is wrong


class Sample(NamedTuple):
    rows: np.ndarray  # in the order drawn
    weights: np.ndarray  # how many documents of the pile each stands for


def sampling_rates(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How much each document is worth asking for. `shares` are the classes' predicted shares of the pile.

    This is Neyman's allocation, with each class's variance taken relative to its size so that small classes count.
    """
    chances = (1 - DISTRUST) * probabilities.astype(float) + DISTRUST * shares
    return np.sqrt((chances * (1 - chances) / shares).sum(axis=1))


def class_shares(predicted: np.ndarray, documents: int) -> np.ndarray:
    """From documents per predicted class. Smoothed, since a class that is never predicted may yet have members."""
    extra = max(1.0, 0.02 * documents / len(predicted))
    return (predicted + extra) / (documents + 2 * extra)


def document_keys(rows: np.ndarray, text_hashes: np.ndarray, trained_on: np.ndarray) -> np.ndarray:
    """What a document's random number is made from. Training on it changes its key, which voids an earlier audit."""
    return hash_numbers(2 * rows.astype(np.uint64) + trained_on.astype(np.uint64)) ^ text_hashes


def priorities(keys: np.ndarray, rates: np.ndarray, seed: int | np.ndarray) -> np.ndarray:
    """Shape (documents,), or (seeds, documents) for an array of seeds."""
    salts = hash_numbers(np.atleast_1d(seed % SEEDS).astype(np.uint64) + np.uint64(SEEDS))
    bits = hash_numbers((salts[:, None] ^ keys).ravel()).reshape(*np.shape(seed), len(keys))
    return (bits / 2.0**64) / rates


def weights_of(rates: np.ndarray, next_priority: float) -> np.ndarray:
    """`next_priority` is that of the first document left out, or infinity if there is none."""
    return 1 / np.minimum(1, rates * next_priority)


def draw(keys: np.ndarray, rates: np.ndarray, size: int, seed: int) -> Sample:
    """An audit of documents that are in memory."""
    priority = priorities(keys, rates, seed)
    order = np.argsort(priority, kind="stable")
    next_priority = priority[order[size]] if size < len(order) else np.inf
    return Sample(order[:size], weights_of(rates[order[:size]], next_priority))


def likeliest_seed(keys: np.ndarray, rates: np.ndarray, on_sheet: np.ndarray) -> int:
    """The seed that best puts the documents `on_sheet` before the others. Only drawing again shows that it is right."""
    lasts, intruders = [], []
    for seeds in np.arange(SEEDS).reshape(-1, 512):
        priority = priorities(keys, rates, seeds)
        lasts.append(priority[:, on_sheet].max(axis=1, initial=0))
        intruders.append((priority[:, ~on_sheet] < lasts[-1][:, None]).sum(axis=1))
    return int(np.lexsort((np.concatenate(lasts), np.concatenate(intruders)))[0])
