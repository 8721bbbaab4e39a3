"""Parts that no label resembles, levels of classes and weak labels. They are synthetic, but for GPT-4's."""

import warnings

import numpy as np
import pandas as pd
import pytest

from benchmarks import tasks
from benchmarks.corpora import write_jsonl
from scalecat import Categorizer
from scalecat.learn.sequel import constants
from tests import synthetic


def words(**settings):
    return Categorizer(embeddings="none", dims=20, **settings)


def test_confidence_falls_in_a_part_that_no_label_resembles(topics):
    foreign = [text.replace("w", "v").replace("topic", "sujet") for text in synthetic.topics(300, seed=1).texts]
    model = words().fit([*topics.texts, *foreign[:180]], [*topics.draw(60, seed=0), *[None] * 180])
    assert model.predict_proba(foreign[180:]).max(axis=1).mean() < 0.55
    assert model.predict_proba(topics.test_texts).max(axis=1).mean() > 0.9
    assert model.summary_["accuracy_estimate"] is None


def test_a_well_labelled_other_is_a_class_like_any_other(topics):
    y = topics.draw(60, seed=0)
    with_flag, without = (words(**flag).fit(topics.texts, y) for flag in ({"other": "class0"}, {}))
    found, expected = (model.predict_proba(topics.test_texts) for model in (with_flag, without))
    np.testing.assert_allclose(found, expected, atol=0.1)
    assert with_flag.summary_["accuracy_estimate"] is not None


def test_a_template_with_a_changing_number_is_no_reason_for_other(topics):
    orders = [f"your order number {100_000 + number} has been shipped today" for number in range(900)]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        words().fit([*topics.texts, *orders], [*topics.draw(60, seed=0), *[None] * len(orders)])
    assert not [warning for warning in caught if "other=NAME" in str(warning.message)]


def test_the_parents_model_moves_the_parents_and_not_the_classes_within(monkeypatch, tmp_path):
    pile = synthetic.topics(600, shares=[1 / 4] * 4, signal=0.08)
    y = [label and f"{'ab'[int(label[-1]) // 2]} > {label}" for label in pile.draw(24, seed=0)]
    words().fit(pile.texts, y).save(tmp_path / "model")
    monkeypatch.setattr(constants, "PARENTS_WEIGHT", 0.0)
    flat = words().fit(pile.texts, y).predict_proba(pile.test_texts)
    found = Categorizer.load(tmp_path / "model").predict_proba(pile.test_texts)
    assert np.abs(found[:, :2].sum(axis=1) - flat[:, :2].sum(axis=1)).max() > 0.05
    np.testing.assert_allclose(found[:, 0] / found[:, 1], flat[:, 0] / flat[:, 1], rtol=1e-4)


@pytest.mark.parametrize(("right", "least_gain"), [(0.75, 0.08), (0.0, -0.04)])
def test_weak_labels_help_as_far_as_they_are_right(right, least_gain, tmp_path):
    pile, generator = synthetic.topics(1600, shares=[1 / 4] * 4, signal=0.06), np.random.default_rng(0)
    y = pile.draw(40, seed=0)
    said = np.where(generator.random(len(y)) < right, pile.labels, generator.permutation(pile.labels))
    weak = write_jsonl(tmp_path / "weak.jsonl", pile.texts, said)
    helped, alone = (words(weak_labels=source).fit(pile.texts, y) for source in (weak, None))
    gain = helped.score(pile.test_texts, pile.test_labels) - alone.score(pile.test_texts, pile.test_labels)
    assert gain > least_gain
    assert helped.summary_["labelled"] == 40


@pytest.mark.parametrize("per_class", [0, 1, 3])
def test_a_few_labels_beside_good_weak_ones_do_no_harm(per_class):
    corpus = synthetic.topics(2400, shares=[1 / 24] * 24, signal=0.12)
    y = np.full(len(corpus.texts), None, object)
    for name in set(corpus.labels):
        y[1200 + np.flatnonzero(corpus.labels[1200:] == name)[:per_class]] = name
    said = np.where(np.arange(1200) % 5, corpus.labels[:1200], np.roll(corpus.labels[:1200], 1))
    as_weak = words(weak_labels=pd.DataFrame({"text": corpus.texts[:1200], "label": said})).fit(corpus.texts, y)
    as_plain = words().fit(corpus.texts, [*said, *y[1200:]])
    assert (
        as_weak.score(corpus.test_texts, corpus.test_labels)
        > as_plain.score(corpus.test_texts, corpus.test_labels) - 0.02
    )


def test_the_parents_model_keeps_to_given_shares():
    corpus = synthetic.topics(1200, shares=[0.05, 0.05, 0.45, 0.45], signal=0.03)
    y = [label and f"{'ab'[int(label[-1]) // 2]} > {label}" for label in corpus.draw(40, seed=0, equal=True)]
    shares = {"a > class0": 5, "a > class1": 5, "b > class2": 45, "b > class3": 45}
    model = words(class_shares=shares).fit(corpus.texts, y)
    flat = words(class_shares=list(shares.values())).fit(corpus.texts, [label and label[-1] for label in y])
    with_levels, without = (each.predict_proba(corpus.texts)[:, :2].sum(axis=1).mean() for each in (model, flat))
    assert with_levels == pytest.approx(without, abs=0.02) and with_levels < 0.15


def test_clear_topics_are_not_taken_for_templates():
    corpus = synthetic.topics(2800, shares=[1 / 14] * 14, signal=0.8)
    y = np.where(np.isin(corpus.labels, [f"class{code}" for code in range(5)]), corpus.draw(140, seed=0), None)
    with pytest.warns(match="fit no class"):
        Categorizer(embeddings="none").fit(corpus.texts, y)


def test_the_classes_that_gpt4_overuses_are_not_taken_for_large_ones(shared):
    """These answers are real, and model-labelled."""
    trial, table = tasks.weak_labels(0, seed=0, embeddings="none"), tasks.gpt4_answers()
    truth = table.loc[table["text"].isin(trial.texts), "label"].value_counts(normalize=True)
    by_gpt4 = trial.settings["weak_labels"]["label"].value_counts(normalize=True)
    learnt = pd.Series(Categorizer(**trial.settings).fit(trial.texts).summary_["class_shares"])
    assert (learnt - truth).abs().sum() < (by_gpt4 - truth).abs().sum() / 2
