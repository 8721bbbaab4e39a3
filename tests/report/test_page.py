from collections import Counter
from datetime import date
from pathlib import Path

import numpy as np
import pytest
from selectolax.lexbor import LexborHTMLParser

from benchmarks.corpora import write_jsonl
from scalecat import Categorizer, Workspace
from scalecat.api.predicting import scored_pile
from scalecat.report.markup import for_notebook
from scalecat.report.tables import Table
from scalecat.scored import survey
from scalecat.scored.survey import calibration_error
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.records import ReadOptions

MARKUP = '</td></svg><script>alert("한글")</script><img src=x>'


def rendered(cli, source):
    scores = cli("evaluate", "model", source, "--report", "report.html", "--json").json()
    page = LexborHTMLParser(Path("report.html").read_text())
    return scores, page, [heading.text() for heading in page.css("h2")]


def cells(section):
    return [[cell.text() for cell in row.css("td")] for row in section.css("tr")[1:]]


def test_a_full_report_in_which_text_stays_text(cli, folder, topics):
    def renamed(labels):
        return np.where(labels == "class0", MARKUP, labels)

    Categorizer(dims=10, embeddings="none").fit(topics.texts, renamed(topics.draw(12, seed=0))).save("model")
    truth = renamed(np.concatenate([np.roll(topics.test_labels[:30], 1), topics.test_labels[30:]]))
    scores, page, headings = rendered(cli, write_jsonl(folder / "test.jsonl", MARKUP + topics.test_texts, truth))
    assert len(headings) == 10 and not page.css("script, img, link, [src], [href]")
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
    assert headings[:3] == ["How common each class is", "Typical examples", "The model behind the figures"]
    assert headings[3:] == ["Which confidence to trust", "SEQUEL's rounds", "Map", "Telling terms"]
    assert len(page.css("circle")) == 200 and sum(scores["predicted_shares"].values()) == pytest.approx(1)
    assert [bold.text() for bold in page.css("b")] == ["Nothing was measured here."]


def test_without_labels_the_page_warns_of_unfamiliar_texts(cli, files):
    texts = [f"where is my new bank card number {number}" for number in range(200)]
    _, page, _ = rendered(cli, write_jsonl(files / "bank.jsonl", texts, [None] * 200))
    assert len(page.css(".warning")) == 1


def test_the_page_names_its_run_and_carries_the_terminal_s_warnings(cli, folder, topics):
    Categorizer(method="linear", dims=10).fit(topics.texts, topics.draw(12, seed=0)).save("model")
    write_jsonl(folder / "new.jsonl", topics.test_texts, ["stranger", *topics.test_labels[1:]])
    told = cli("evaluate", "model", "new.jsonl", "--report", "report.html").err
    page = LexborHTMLParser(Path("report.html").read_text())
    warnings = [line.replace("scalecat: warning", "Warning") for line in told.splitlines() if "warning" in line]
    assert [warning.text() for warning in page.css(".warning")] == warnings and "stranger" in warnings[-1]
    assert f"Model model on new.jsonl, {date.today()}" in page.text() and "pool" not in page.text()


def test_the_coverage_chart_counts_what_its_table_counts(cli, files, model, topics):
    texts = np.array([" ".join(text.split()[:4]) for text in topics.test_texts])
    confidence = model.predict_proba(list(texts)).max(axis=1)
    labels = np.where(confidence > np.median(confidence), topics.test_labels, None)
    _, page, headings = rendered(cli, write_jsonl(files / "part.jsonl", texts, labels))
    section = page.css("section")[headings.index("Which confidence to trust")]
    width = float(section.css(".tick")[-1].attributes["transform"].split()[0].removeprefix("translate("))
    drawn = np.array([float(dot.attributes["cx"]) / width for dot in section.css("circle")])
    for _, coverage, _, labelled in cells(section):
        assert labelled == "0" or np.abs(drawn - float(coverage[:-1]) / 100).min() < 0.001


def test_copies_get_their_share_of_the_map_whatever_the_block_size(model, topics, folder):
    source = write_jsonl(folder / "a.jsonl", [*[topics.texts[0]] * 1500, *topics.texts, *topics.texts], ["x"] * 2700)
    surveys = []
    for size in (100_000, 10_000_000):
        with Workspace() as work:
            corpus = read_sources([Source(source, ReadOptions(block_size=size))], work)
            surveys.append(scored_pile(model, corpus).ask("evaluate", found=survey.survey)["found"])
    small, large = surveys
    assert np.mean(small.sample["row"] < 1500) == pytest.approx(1500 / 2700, abs=0.04)
    assert list(small.sample["row"]) == list(large.sample["row"])
    assert small.examples.to_pandas().equals(large.examples.to_pandas())


def test_scores_on_training_labels_are_flagged(cli, files):
    assert "trained on 12 of the labelled" in cli("evaluate", "model", "train.jsonl").err


def test_the_survey_does_not_grow_with_the_corpus(model, topics, folder):
    source = write_jsonl(folder / "a.jsonl", np.tile(topics.texts, 4), ["wrong"] * 2400)
    with Workspace() as work:
        corpus = read_sources([Source(source, ReadOptions(block_size=200_000))], work)
        found = scored_pile(model, corpus).ask("evaluate", found=survey.survey)["found"]
    assert (len(found.sample["row"]), len(found.mistakes), found.pairs.total()) == (1000, 20, 2400)


def test_the_page_s_figures_equal_a_direct_count(cli, files, model, topics):
    """Short texts, so that confidences vary; and one class relabelled in part, so that the matrix is lopsided."""
    texts = [" ".join(text.split()[:4]) for text in topics.test_texts]
    truth = np.concatenate([["class2"] * 40, topics.test_labels[40:]])
    _, page, headings = rendered(cli, write_jsonl(files / "short.jsonl", texts, truth))
    sections = dict(zip(headings, page.css("section")))
    guesses, confidence = model.predict(texts), model.predict_proba(texts).max(axis=1)

    matrix, pairs = sections["Confusion matrix"], Counter(zip(truth, guesses))
    names = [head.text() for head in matrix.css("[scope=row]")]
    assert cells(matrix) == [[str(pairs[a, b] or "") for b in names] for a in names] and set(names) == set(truth)
    _, label, guess, _ = cells(sections["The most frequent confusions"])[0]
    examples = list(dict.fromkeys(np.array(texts)[(truth == label) & (guesses == guess)]))[:2]
    assert [item.text() for item in sections["The most frequent confusions"].css_first("ul").css("li")] == examples
    rows = cells(sections["Which confidence to trust"])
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
    assert LexborHTMLParser(for_notebook([Table([value], [["a"]])])).css_first("td").attributes == {"data-name": value}
