"""Weak labels and parents' names, on synthetic documents."""

import numpy as np
import pandas as pd
import pytest

from scalecat import Categorizer, ScalecatError
from scalecat.api.inputs import documents_in
from scalecat.api.session import files_of
from scalecat.labels.classes import Classes, spelt
from scalecat.labels.table import LabelTable, WeakLabels
from scalecat.labels.targets import entries_of
from scalecat.runtime.blocks import held_blocks
from scalecat.web.live import fit
from scalecat.web.sample import Labelled, Sample
from tests.api.test_pairs import CODES, TEXTS

NAMES = np.array(["a > x", "a > y", "b"], object)
TRUTH = NAMES[CODES].tolist()
PILE = pd.DataFrame({"id": [f"d{row}" for row in range(150)], "text": TEXTS})


def categorizer(**settings):
    return Categorizer(embeddings="none", dims=6, **settings)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("columns", [["id", "text"], ["id"], ["text"]])
def test_weak_labels_alone_give_the_classes_and_label_nothing(columns, multi_label, tmp_path):
    PILE[columns].assign(label=[name.replace(" ", "") for name in TRUTH])[:90][::-1].to_csv(
        tmp_path / "w.csv", index=False
    )
    model = categorizer(weak_labels=tmp_path / "w.csv", multi_label=multi_label).fit(PILE)
    assert model.score(TEXTS[90:], TRUTH[90:]) > 0.9
    assert model.summary_["weak_labels"] == [{"name": "w.csv", "documents": 90}]
    assert (model.summary_["documents"], model.summary_["labelled"]) == (150, 0)
    assert len(model.labelled_hashes_) == len(model.held_out_["hashes"]) == 0
    assert model.summary_["accuracy_estimate"] is None
    assert [path[-5:] for path in files_of(model)] == ["w.csv"]


def test_a_bounded_part_of_the_texts_that_the_pile_lacks_joins_the_pool(monkeypatch):
    monkeypatch.setattr("scalecat.api.fitting.MOST_KEPT", 70)
    model = categorizer(weak_labels=[pd.DataFrame({"text": TEXTS[30:], "label": TRUTH[30:]})] * 2).fit(TEXTS[:30])
    assert (model.summary_["documents"], model.summary_["repeats"]) == (100, 0)
    assert model.score(TEXTS[:30], TRUTH[:30]) > 0.9


def table_of(labels, weak_names, naming, weak_hashes=None):
    """The texts' hashes are their rows."""
    person, source = (entries_of(enumerate([name] for name in names)) for names in (labels, weak_names))
    person["hash"] = person["row"].astype(np.uint64)
    source["hash"] = np.array(weak_hashes or source["row"], np.uint64)
    descriptions = [(name, name) for name in naming.names]
    return LabelTable.of(person, [WeakLabels("w.csv", len(source), source)], naming, descriptions)


def test_what_weak_names_stand_for():
    naming = Classes(list(NAMES), {"old": "a"}, other="b")
    with pytest.warns(match="'spam' are no class"):
        table = table_of([], ["b", "A>X", "old", "spam", "b"], naming, [7, 7, 2, 9, 99])
    (hints,) = table.by_text(held_blocks("hashes", (10,), [np.arange(10, dtype=np.uint64)]))[0].hints
    assert hints.rows.tolist() == [2, 7, 9]
    assert (hints.said @ hints.fits).tolist() == [[True, True, False], [True, False, False], [False, False, True]]


@pytest.mark.filterwarnings("ignore:.*are no class")
@pytest.mark.parametrize(
    ("labels", "named", "classes"),
    [("aab", "", "abcd"), ("aaabbb", "", "ab"), ("axy", "", "axy"), ("aab", "ab", "ab"), ("", "", "abcdz")],
    ids=["too few to cover", "enough", "another vocabulary", "named", "none"],
)
def test_weak_names_stay_classes_until_a_persons_labels_cover_the_classes(labels, named, classes):
    assert table_of(labels, "abcd" * 10 + "zz", Classes(list(named))).classes.tolist() == list(classes)


def test_a_class_without_a_persons_label_is_learnt_from_the_weak_ones():
    y = [name if row in (TRUTH.index("a > x"), TRUTH.index("b")) else None for row, name in enumerate(TRUTH)]
    model = categorizer(weak_labels=PILE.assign(label=TRUTH)[:90]).fit(TEXTS, y)
    assert model.score(TEXTS[90:], TRUTH[90:]) > 0.9


def test_other_methods_refuse_weak_labels():
    with pytest.raises(ScalecatError, match="`weak_labels` needs the default method"):
        Categorizer("knn", weak_labels=PILE).fit(TEXTS, TRUTH)


def test_a_parent_is_no_class_and_its_documents_count_as_labelled():
    labels = ["A", "a", *TRUTH[2:18], "a>x", *[None] * 131]
    with pytest.warns(match="Merged labels"):
        model = categorizer(classes=["a", "a > x"]).fit(
            pd.concat([PILE.assign(label=labels), PILE[100:].assign(id=None)])
        )
    assert model.classes_.tolist() == list(NAMES)
    assert (model.summary_["labelled"], model.summary_["pool"], len(model.labelled_hashes_)) == (19, 181, 19)
    assert model.summary_["parent_labels"] == {"a": 2}
    assert not set(model.held_out_["hashes"]) & set(model.labelled_hashes_[:2])


def test_the_spelling_and_renaming_of_levels():
    assert [spelt(name) for name in ("a>b", "a  >  b>c")] == ["a > b", "a > b > c"]
    assert all(spelt(name) == name for name in (">50K", "age>50", "x->y", "=>", "a>=b", "<b>x", "a>"))
    assert Classes(earlier={"a": "c"}).meant(["a>x", "ab"]) == {"a>x": "c > x", "ab": "ab"}
    assert Classes(earlier={"a": "a > rest"}).meant(["a", "a > x"]) == {"a": "a > rest", "a > x": "a > x"}
    assert Classes(earlier={"a": "b", "b": "a"}).renamed("a > x") == "b > x"


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("multi_label", [False, True])
def test_names_alone_and_the_pages_model(multi_label):
    classes = {name: " ".join(f"t{code}x{n}" for n in range(4)) for code, name in enumerate(NAMES)}
    model = categorizer(classes=classes, multi_label=multi_label)
    assert model.fit(TEXTS).score(TEXTS, TRUTH) > 0.8
    with documents_in(model, PILE) as corpus:
        sample = Sample(corpus, model.set_params(weak_labels=PILE.assign(label=TRUTH)[:60]))
    given = {f"d{row}": Labelled(TEXTS[row], ("a" if row == 0 else TRUTH[row],)) for row in range(10)}
    for labels in {}, given:
        found = fit(sample, labels, sample.descriptions)
        assert found.classes == ["a"] * (multi_label and bool(labels)) + list(NAMES)
        predicted = np.array(found.classes)[found.of_sample.argmax(axis=1)]
        assert np.mean(predicted == [TRUTH[TEXTS.index(text)] for text in sample.texts]) > 0.8


def test_an_id_that_fits_two_texts_is_refused_and_one_that_fits_copies_is_not():
    model = categorizer(weak_labels=PILE[["id"]].assign(label=TRUTH)[:70][::-1])
    with pytest.raises(ScalecatError, match="70 of its ids each fit several documents"):
        model.fit(PILE.assign(id=[f"d{row % 75}" for row in range(150)]))
    assert model.fit(pd.concat([PILE, PILE[:9]])).score(TEXTS[90:], TRUTH[90:]) > 0.9
