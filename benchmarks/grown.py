"""A synthetic corpus of any size, grown from the IMDB training reviews.

A document is the first half of one review and the second half of another of the same sentiment (or
both unlabeled), plus three made-up words drawn so that the vocabulary keeps growing. The first 200
documents are real, labelled reviews. The test reviews are never used.
"""

from pathlib import Path

import numpy as np
import orjson

from benchmarks import corpora

BATCH = 50_000


def corpus(folder: Path, count: int) -> Path:
    path, split = folder / f"grown-{count}.jsonl", corpora.imdb()
    if path.exists():
        return path
    y = split.draw(200, seed=0)
    labelled = np.flatnonzero(np.not_equal(y, None))
    corpora.write_jsonl(path, split.texts[labelled], y[labelled])
    cuts = [text.find(" ", len(text) // 2) for text in split.texts]
    heads = [orjson.dumps(text[:cut])[1:-1] for text, cut in zip(split.texts, cuts)]
    tails = [orjson.dumps(text[cut:])[1:-1] for text, cut in zip(split.texts, cuts)]
    starts, sizes = np.array([0, 12_500, 25_000]), np.array([12_500, 12_500, 50_000])  # neg, pos, unlabeled
    generator = np.random.default_rng(0)
    with open(path, "ab") as file:
        for first in range(len(labelled), count, BATCH):
            groups = generator.choice(3, min(BATCH, count - first), p=sizes / sizes.sum())
            pairs = (starts[groups] + generator.integers(sizes[groups], size=(2, len(groups)))).T.tolist()
            words = generator.zipf(1.1, (len(groups), 3)).tolist()
            file.writelines(
                b'{"id":"%d","text":"%b%b zq%x zq%x zq%x","label":null}\n' % (first + i, heads[a], tails[b], *made_up)
                for i, ((a, b), made_up) in enumerate(zip(pairs, words))
            )
    return path
