from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from selectolax.lexbor import LexborHTMLParser

from benchmarks.corpora import write_jsonl
from scalecat import Categorizer, Workspace
from scalecat.report import survey
from scalecat.report.markup import tag
from scalecat.report.metrics import calibration_error
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.records import ReadOptions

MARKUP = '</td></svg><script>alert("한글")</script><img src=x>'


def rendered(cli, source):
    scores = cli("evaluate", "model", source, "--report", "report.html", "--json").json()
    page = LexborHTMLParser(Path("report.html").read_text())
    return scores, page, [heading.text() for heading in page.css("h2")]


def test_a_full_report_in_which_text_stays_text(cli, folder, topics):
    def renamed(labels):
        return np.where(labels == "class0", MARKUP, labels)

    Categorizer(dims=10).fit(topics.texts, renamed(topics.draw(12, seed=0))).save("model")
    truth = renamed(np.concatenate([np.roll(topics.test_labels[:30], 1), topics.test_labels[30:]]))
    scores, page, headings = rendered(cli, write_jsonl(folder / "test.jsonl", MARKUP + topics.test_texts, truth))
    assert len(headings) == 8 and not page.css("script, img, link, [src], [href]")
    assert MARKUP in [cell.text() for cell in page.css("td")]
    for name in ("accuracy", "macro_f1"):
        low, high = scores[f"{name}_interval"]
        assert low < scores[name] < high and high - low == pytest.approx(0.07, abs=0.02)
    telling = page.css("section")[headings.index("Telling terms")].css("tr")[-1].text()
    assert telling.startswith("class2topic2x")


def test_without_labels(cli, files, topics):
    source = write_jsonl(files / "pool.jsonl", topics.test_texts, [None] * 200)
    assert "--report" in cli("evaluate", "model", source).refusal()
    scores, page, headings = rendered(cli, source)
    assert headings == ["Classes", "Which confidence to trust", "SEQUEL's rounds", "Map", "Telling terms"]
    assert len(page.css("circle")) == 200 and sum(scores["predicted_shares"].values()) == pytest.approx(1)


def test_scores_on_training_labels_are_flagged(cli, files):
    assert "trained on 12 of the labelled" in cli("evaluate", "model", "train.jsonl").err


def test_the_survey_does_not_grow_with_the_corpus(model, topics, folder):
    source = write_jsonl(folder / "a.jsonl", np.tile(topics.texts, 4), ["wrong"] * 2400)
    with Workspace() as work:
        tables = read_sources([Source(source, ReadOptions(block_size=200_000))], work).tables()
        found = survey.survey(tables, *model.block_functions(), list(model.classes_), model.labelled_hashes_)
    assert (len(found.sample.rows), len(found.mistakes.rows), found.pairs.total()) == (1000, 20, 2400)


def test_the_page_s_figures_equal_a_direct_count(cli, files, model, topics):
    """Short texts, so that confidences vary; and one class relabelled in part, so that the matrix is lopsided."""
    texts = [" ".join(text.split()[:4]) for text in topics.test_texts]
    truth = np.concatenate([["class2"] * 40, topics.test_labels[40:]])
    _, page, headings = rendered(cli, write_jsonl(files / "short.jsonl", texts, truth))
    sections = dict(zip(headings, page.css("section")))
    guesses, confidence = model.predict(texts), model.predict_proba(texts).max(axis=1)

    tips = {tip.text() for tip in sections["Confusion matrix"].css("rect title")}
    assert tips == {f"{a} taken for {b}: {count}" for (a, b), count in Counter(zip(truth, guesses)).items()}
    rows = [[cell.text() for cell in row.css("td")] for row in sections["Which confidence to trust"].css("tr")[1:]]
    assert len(rows) == 8
    for bar, coverage, accuracy in rows:
        kept = confidence >= float(bar)
        assert coverage == f"{kept.mean():.1%}"
        assert accuracy == (f"{np.mean(guesses[kept] == truth[kept]):.1%}" if kept.any() else "-")


def test_too_much_and_too_little_confidence_do_not_cancel():
    confidence, correct = np.array([0.95, 0.95, 0.55, 0.55]), np.array([True, False, True, True])
    assert calibration_error(survey.confidence_bins(confidence, correct)) == pytest.approx(0.45)


def test_an_attribute_stays_an_attribute():
    value = '"><b id="x'
    assert LexborHTMLParser(tag("p", title=value)).css_first("p").attributes == {"title": value}
