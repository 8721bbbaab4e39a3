from pathlib import Path

import numpy as np
import pytest
from selectolax.lexbor import LexborHTMLParser

from benchmarks.corpora import write_jsonl
from scalecat import Categorizer, Workspace
from scalecat.report import survey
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
