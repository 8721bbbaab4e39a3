"""`train` gives an estimate only where it can hold, and lists few suspects. The texts are synthetic."""

import numpy as np
import pytest

from scalecat import Categorizer
from tests import synthetic


@pytest.fixture(scope="module")
def hard():
    return synthetic.topics(1600, shares=(0.5, 0.3, 0.2), signal=0.07)


def fit(texts, y):
    return Categorizer(embeddings="none", dims=10).fit(texts, y).summary_


def test_random_labels_get_an_estimate_beside_two_baselines(hard):
    estimate = fit(hard.texts, hard.draw(150, seed=0))["accuracy_estimate"]
    assert estimate["largest_class"] == pytest.approx(0.5, abs=0.07)
    assert 0.34 < estimate["labels_only"] < estimate["high"]


def test_clear_cases_get_no_estimate(hard):
    clearness, y = np.array([text.count("topic") for text in hard.texts]), np.full(len(hard.texts), None, object)
    for name in set(hard.labels):
        own = np.flatnonzero(hard.labels == name)
        y[own[np.argsort(-clearness[own])[:50]]] = name
    summary = fit(hard.texts, y)
    assert summary["accuracy_estimate"] is None and "clearer" in summary["no_estimate_because"]


def test_only_flipped_labels_are_listed(topics):
    y = topics.draw(90, seed=0)
    assert fit(topics.texts, y)["mislabelled"] == []
    flipped = np.flatnonzero(y == "class0")[:2]
    y[flipped] = "class1"
    listed = {suspect["row"] for suspect in fit(topics.texts, y)["mislabelled"]}
    assert listed and listed <= set(flipped)


def test_train_leads_with_classes_trust_and_the_next_command(cli, files):
    words = ("train", "train.jsonl", "-o", "my model", "--embeddings", "none")
    said = cli(*words).out
    assert said.index("class0") < said.index("Estimated accuracy") < said.index("largest class") < said.index("Next:")
    assert "scalecat suggest 'my model' train.jsonl --audit" in said
    assert "weight" not in said and "weight" in cli(*words, "--verbose").out
    assert "An audit measures it" in cli(*words, "--other", "rest").out
