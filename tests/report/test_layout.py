"""The report as Chromium lays it out, from synthetic surveys."""

from collections import Counter
from functools import partial

import numpy as np
import pytest
from scipy import sparse

from scalecat.linalg.products import SparseSums
from scalecat.report.evaluation import Evaluation
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.scored.survey import Survey, confidence_bins, scores
from tests.browser import NARROW, WIDE

pytestmark = pytest.mark.browser
DOCUMENTS, DOTS = 30_000, 150

# For each piece of visible text: its height in pixels, and whether it stays within its cell, label or chart.
TEXTS = """() => {
  const found = [], walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement, range = document.createRange();
    if (parent.closest('style, title') || !node.data.trim()) continue;
    if (getComputedStyle(parent).display === 'none') continue;
    range.selectNode(node);
    const own = range.getBoundingClientRect(), box = parent.closest('td, th, label, svg, body').getBoundingClientRect();
    const scale = parent.ownerSVGElement ? parent.ownerSVGElement.getScreenCTM().a : 1;
    const beyond = Math.max(box.left - own.left, own.right - box.right, box.top - own.top, own.bottom - box.bottom);
    found.push({text: node.data, size: parseFloat(getComputedStyle(parent).fontSize) * scale, inside: beyond < 2});
  }
  return found;
}"""


def synthetic_evaluation(n_classes):
    """Long names that differ only in the middle, and a first class that the model never predicts."""
    random = np.random.default_rng(0)
    names = np.array([f"a_card_payment_that_was_{i:03}_not_recognised_by_its_holder" for i in range(n_classes)], object)
    true, confidence = random.integers(n_classes, size=DOCUMENTS), random.uniform(0.3, 1, DOCUMENTS)
    codes = np.where(random.random(DOCUMENTS) < confidence, true, random.integers(n_classes, size=DOCUMENTS))
    if n_classes > 2:
        codes[codes == 0] = n_classes - 1
    rows, wrong = np.arange(DOCUMENTS), true != codes
    texts = np.array([f"Text {row} with {'unbroken' * 9} and some more words" for row in rows], object)
    bins = confidence_bins(confidence, ~wrong)
    sample = partial(
        PrioritySample.of, key=rows, id=rows, text=texts, code=codes, truth=names[true], guess=names[codes]
    )
    found = Survey(
        Counter(zip(names[true], names[codes])),
        bins,
        bins[0],
        np.bincount(codes, minlength=n_classes),
        0,
        SparseSums(sparse.eye(n_classes).tocsr() * 100),
        sample(DOTS, priority=rows),
        sample(3, ["code"], priority=rows),
        sample(20, priority=np.where(wrong, -confidence, np.inf)),
        sample(2, ["truth", "guess"], priority=np.where(wrong, rows, np.inf)),
        0,
        0,
    )
    features = random.normal(size=(n_classes, 8))[codes[:DOTS]] + random.normal(0, 0.3, (DOTS, 8))
    training, terms = {"method": "linear", "labelled": 10, "pool": 0}, np.array([f"term{i}" for i in range(n_classes)])
    themes = [{"size": 40, "estimated": False, "terms": ["fee", "card"], "examples": [{"text": texts[0]}]}]
    about = {"title": "folder/" * 20 + "test.csv", "warnings": [f"The model does not know {names[0]}."]}
    about["themes"] = lambda: themes
    evaluation = Evaluation(scores(found, list(names)), None, found, training, terms, features, **about)
    return evaluation, found.pairs, set(names)


@pytest.fixture(scope="module", params=[2, 77, 500])
def written(request, tmp_path_factory):
    evaluation, pairs, names = synthetic_evaluation(request.param)
    path = tmp_path_factory.mktemp("report") / f"report{request.param}.html"
    evaluation.report(path)
    return path.as_uri(), pairs, names


def cells(page, selector):
    script = "rows => rows.slice(1).map(row => [...row.querySelectorAll('td')].map(cell => cell.innerText))"
    return page.locator(f"{selector} tr").evaluate_all(script)


def number(text):
    return int(text.replace(",", "") or 0)


@pytest.mark.parametrize("width", [WIDE, NARROW])
def test_everything_can_be_read(tab, written, width):
    url, _, names = written
    tab.set_viewport_size({"width": width, "height": 900})
    tab.goto(url)
    assert tab.evaluate("document.documentElement.scrollWidth") <= width
    texts = tab.evaluate(TEXTS)
    assert len(texts) > 100
    assert [text for text in texts if text["size"] < 11.5 or not text["inside"]] == []
    assert tab.get_by_text("Scroll sideways").is_visible() == (width == NARROW and len(names) > 2)
    for place in (".matrix [scope=row]", ".matrix [scope=col]", ".keys"):
        shown = tab.locator(f"{place} .name:not(:has(i))").all_inner_texts()
        assert len(set(shown)) == len(shown) >= 2 and set(shown) <= names


def test_totals_agree(tab, written):
    url, pairs, _ = written
    tab.goto(url)
    mistakes = Counter({pair: count for pair, count in pairs.items() if pair[0] != pair[1]})
    listed = cells(tab, ".confusions")
    assert sum(number(row[0]) for row in listed) == mistakes.total()
    count, truth, guess, examples = listed[0]
    assert number(count) == mistakes[truth, guess] == max(mistakes.values()) and "Text" in examples

    matrix = np.array([list(map(number, row)) for row in cells(tab, ".matrix")])
    assert (matrix.sum(), matrix.trace()) == (DOCUMENTS, DOCUMENTS - mistakes.total())
    assert tab.locator("b").first.inner_text() == f"{matrix.trace() / matrix.sum():.1%}"
    named = tab.locator(".matrix [scope=row]").all_inner_texts()
    assert matrix[named.index(truth), named.index(guess)] == number(count)


def test_picking_a_class_fades_the_others(tab, written):
    tab.goto(written[0])
    script = "all => all.filter(g => getComputedStyle(g).opacity > 0.5).map(g => g.querySelector('title').textContent)"
    groups, key = tab.locator(".map g"), tab.locator(".key .name").last
    key.click()
    assert groups.evaluate_all(script) == [key.inner_text()]
    tab.get_by_text("all classes").click()
    assert len(groups.evaluate_all(script)) == groups.count() > 1
