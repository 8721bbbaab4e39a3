"""A synthetic pile, a model, and a filled audit sheet."""

import json

import numpy as np
import pandas as pd
import pytest

from scalecat import Categorizer
from scalecat.cli import main

CLASSES = ["fees", "refund", "rest"]


def make_pile(size, seed):
    generator = np.random.default_rng(seed)
    truth = generator.choice(CLASSES, size, p=[0.1, 0.2, 0.7])
    said = np.where(generator.random(size) < 0.8, truth, generator.choice(CLASSES, size))
    texts = [" ".join(f"{name}{n}" for n in generator.integers(0, 8, 6)) + f" w{i}" for i, name in enumerate(said)]
    dates = [f"2025-{month:02}-15" for month in generator.choice([1, 2, 4], size)]
    dates[:3] = ["2025-06-01"] * 3
    return pd.DataFrame({"id": [f"{i:05}" for i in range(size)], "text": texts, "date": dates}), truth


@pytest.fixture(scope="session")
def case(tmp_path_factory):
    folder, (pile, truth) = tmp_path_factory.mktemp("audit"), make_pile(1500, 0)
    pile.to_csv(folder / "pile.csv", index=False)
    texts = [" ".join(f"{name}{(i + n) % 8}" for n in range(4)) for name in CLASSES for i in range(5)]
    model = Categorizer(method="linear", embeddings="none").fit(texts, np.repeat(CLASSES, 5))
    model.save(folder / "model")
    sheet = model.audit(folder / "pile.csv", 200, seed=20250131).to_pandas()
    sheet["label"] = truth[sheet["id"].astype(int)]
    return folder, model, pile, truth, sheet


def run(capsys, *arguments):
    assert main([*map(str, arguments), "--json"]) == 0, capsys.readouterr().err
    return json.loads(capsys.readouterr().out)
