"""Synthetic short texts, for sizes that no public corpus here has."""

import numpy as np

OPENINGS = ("", "Hi, ", "Hello. ", "Hey, ", "Good morning. ", "Sorry, ", "Quick question: ", "Excuse me, ")
CLOSINGS = ("", " Thanks.", " Thank you.", " Cheers.", " Regards.", " Any idea?")


def varied(texts: np.ndarray, labels: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The texts over and over, with a greeting, a closing and a number that makes each differ from all others."""
    random = np.random.default_rng(0)
    rows = random.permutation(np.arange(count) % len(texts))
    parts = zip(random.choice(OPENINGS, count), texts[rows], random.choice(CLOSINGS, count))
    made = [f"{opening}{text.strip()}{closing} {i}" for i, (opening, text, closing) in enumerate(parts)]
    return np.array(made, object), labels[rows]
