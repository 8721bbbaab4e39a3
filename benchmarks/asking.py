"""What `ask` and `train` make of a language model's answers: `python -m benchmarks.asking`.

A stand-in on loopback replays GPT-4's answers for BANKING77, which are model-labelled. Each seed holds out 1,000 of
the test queries. The pool is the other 3,081 queries that have an answer.
"""

import argparse
import tempfile
import warnings

import numpy as np
import pandas as pd

from benchmarks.tasks import gpt4_answers
from scalecat import Categorizer
from tests.llm.stand_in import StandIn

ANSWERS, TEST, PER_CLASS = 1000, 1000, 3


def accuracies(seed: int, url: str) -> dict[str, float]:
    table = gpt4_answers().sample(frac=1, random_state=seed)
    test = table[table["split"] == "test"][:TEST]
    pool = table.drop(test.index)
    texts, classes = pool["text"].tolist(), sorted(set(table["label"]))
    by_a_person = np.where(pool.groupby("label").cumcount() < PER_CLASS, pool["label"], None)

    def score(answers: object, y: np.ndarray | None = None) -> float:
        model = Categorizer(classes=classes, weak_labels=answers, seed=seed).fit(texts, y)
        return model.score(test["text"].tolist(), test["label"].tolist())

    def asked(n: int, y: np.ndarray | None = None) -> float:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/answers.csv"
            Categorizer(classes=classes, seed=seed).ask(texts, y, n=n, llm="gpt-4", llm_url=url, output=path)
            return score(path, y)

    at_random = pd.DataFrame({"text": texts, "label": pool["gpt4"].tolist()})
    return {
        "GPT-4 itself": np.mean(test["gpt4"] == test["label"]),
        "1,000 answers, in rounds": asked(ANSWERS),
        "667 answers, in rounds": asked(667),
        "1,000 answers, at random": score(at_random[:ANSWERS]),
        "667 answers, at random": score(at_random[:667]),
        "3 of a person's labels a class": score(None, by_a_person),
        "those and 1,000 answers": asked(ANSWERS, by_a_person),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5))
    warnings.simplefilter("ignore")
    with StandIn.of_gpt4() as server:
        draws = 100 * pd.DataFrame([accuracies(seed, server.url) for seed in parser.parse_args().seeds])
    print(draws.T.assign(mean=draws.mean(), worst=draws.min()).round(1).to_string())
