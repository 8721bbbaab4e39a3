"""Synthetic short texts, for sizes that no public corpus here has."""

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from benchmarks import corpora
from scalecat.experiments.draws import Split

OPENINGS = ("", "Hi, ", "Hello. ", "Hey, ", "Good morning. ", "Sorry, ", "Quick question: ", "Excuse me, ")
CLOSINGS = ("", " Thanks.", " Thank you.", " Cheers.", " Regards.", " Any idea?")
COMMON, OWN_WORDS, FAMILY_WORDS, FAMILY_SIZE = 300, 6, 6, 10


def varied(texts: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The texts over and over, with a greeting, a closing and a number that makes each differ from all others."""
    random = np.random.default_rng(0)
    rows = random.permutation(np.arange(count) % len(texts))
    parts = zip(random.choice(OPENINGS, count), texts[rows], random.choice(CLOSINGS, count))
    made = [f"{opening}{text.strip()}{closing} {i}" for i, (opening, text, closing) in enumerate(parts)]
    return np.array(made, object), labels[rows]


def english_words() -> np.ndarray:
    """The 20,000 commonest words of 10,000 IMDB reviews, the commonest first."""
    counter = CountVectorizer(token_pattern=r"\b[a-z]{2,}\b", max_features=20_000, binary=True)
    counts = np.asarray(counter.fit_transform(corpora.imdb().texts[:10_000]).sum(axis=0)).ravel()
    return counter.get_feature_names_out()[np.argsort(-counts, kind="stable")]


def many_classes(n_classes: int, n_train: int, n_test: int) -> Split:
    """Classes of one size, and texts of 6 to 14 words.

    Of a text's words, about 25% are among its class's 6, 15% among the 6 that ten related classes share,
    10% any rare word and 50% common words. A class's words are unrelated in meaning, so an encoder knows
    nothing about them that counting does not.
    """
    random, words = np.random.default_rng(0), english_words()
    own = random.integers(COMMON, len(words), (n_classes, OWN_WORDS))
    shared = random.integers(COMMON, len(words), (n_classes // FAMILY_SIZE + 1, FAMILY_WORDS))

    def part(count: int) -> tuple[np.ndarray, np.ndarray]:
        classes, shape = random.permutation(np.arange(count) % n_classes), (count, 14)
        kinds = [
            own[classes[:, None], random.integers(OWN_WORDS, size=shape)],
            shared[classes[:, None] // FAMILY_SIZE, random.integers(FAMILY_WORDS, size=shape)],
            random.integers(COMMON, len(words), shape),
            random.integers(COMMON, size=shape),
        ]
        chosen = words[np.choose(random.choice(4, shape, p=[0.25, 0.15, 0.1, 0.5]), kinds)]
        texts = [" ".join(row[:length]) for row, length in zip(chosen, random.integers(6, 15, count))]
        return np.array(texts, object), np.array([f"class {number}" for number in classes], object)

    return Split(*part(n_train), *part(n_test))
