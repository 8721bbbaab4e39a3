"""What a user might write instead, on the draws of `benchmarks.accuracy`: `python -m benchmarks.peers [TASK ...]`.

Each peer has the regularisation that is best on the test set. A task that ends in "words" has no MiniLM.
"""

import argparse
import warnings
from fnmatch import fnmatch

import numpy as np

from benchmarks import peer_script
from benchmarks.tasks import TASKS
from scalecat.embed.defaults import MINILM, MULTILINGUAL, pinned_encoder

STRENGTHS = (1, 10, 100)


def accuracies(task: str, seeds: list[int]) -> dict[str, float]:
    """The draws of a task differ only in their labels."""
    trials = [TASKS[task](seed) for seed in seeds]
    texts, test, truth = trials[0].texts, trials[0].test_texts, trials[0].test_labels
    vectorizer, lsa = peer_script.vectorizer().fit(texts), peer_script.lsa()
    terms, test_terms = vectorizer.transform(texts), vectorizer.transform(test)
    reduced, test_reduced = lsa.fit_transform(terms), lsa.transform(test_terms)
    encoder = None if task.endswith("words") else pinned_encoder(MULTILINGUAL if "german" in task else MINILM)

    def scores(y: np.ndarray, strength: float) -> dict[str, float]:
        rows = np.flatnonzero(np.not_equal(y, None))
        regression = peer_script.labels_only().set_params(C=strength)
        self_training = peer_script.self_training().set_params(estimator__C=strength)
        self_training.fit(reduced, np.where(np.equal(y, None), -1, y))
        result = {
            "tf-idf": regression.fit(terms[rows], y[rows]).score(test_terms, truth),
            "self-training on LSA": self_training.score(test_reduced, truth),
        }
        if encoder:
            vectors, test_vectors = encoder.encode(texts[rows].tolist()), encoder.encode(test.tolist())
            result["MiniLM"] = regression.fit(vectors, y[rows]).score(test_vectors, truth)
        return result

    draws = [[scores(trial.y, strength) for trial in trials] for strength in STRENGTHS]
    return {peer: max(np.mean([draw[peer] for draw in row]) for row in draws) for peer in draws[0][0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=["one/*"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(10))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for task in (name for name in TASKS if any(fnmatch(name, pattern) for pattern in arguments.tasks)):
        figures = accuracies(task, list(arguments.seeds))
        print(f"{task}: " + ", ".join(f"{peer} {100 * score:.1f}" for peer, score in figures.items()), flush=True)
