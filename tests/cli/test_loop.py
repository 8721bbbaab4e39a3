import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from scalecat import Categorizer


def test_top_k_and_min_confidence(cli, files, model, topics):
    probabilities = model.predict_proba(topics.test_texts)
    bar = np.median(probabilities.max(axis=1)).round(6)
    cli("predict", "model", "test.jsonl", "-o", "out.parquet", "--top-k", 9, "--min-confidence", bar)
    table = pd.read_parquet("out.parquet")
    np.testing.assert_allclose(
        table[["confidence", "confidence_2", "confidence_3"]], -np.sort(-probabilities), atol=1e-6
    )
    assert table["label_3"].tolist() == model.classes_[probabilities.argmin(axis=1)].tolist()
    assert table["label"].isna().tolist() == (table["confidence"] < bar).tolist()


def test_explanations_name_the_class_s_own_words(cli, files, model):
    cli("predict", "model", "test.jsonl", "-o", "out.parquet", "--explain")
    table = pd.read_parquet("out.parquet")
    assert (
        np.mean([terms.startswith(f"topic{label[-1]}") for label, terms in zip(table["label"], table["terms"])]) > 0.95
    )
    assert model.explain(["", "topic1x3"]) == [[], ["topic1x3"]]


def test_a_pipe_of_a_few_documents_starts_no_cluster(files):
    def piped(text, *flags):
        command = [sys.executable, "-m", "scalecat", "predict", "model", "-", "-o", "-", *flags]
        done = subprocess.run(command, input=text, capture_output=True, text=True, check=True)
        assert done.stderr == ""
        return done.stdout

    table = pd.read_csv(io.StringIO(piped("topic0x1 topic0x2\ntopic2x1, topic2x2\n")))
    assert table[["id", "label"]].values.tolist() == [["stdin:1", "class0"], ["stdin:2", "class2"]]
    assert json.loads(piped("id,text\nx,topic1x1 topic1x2\n", "--json"))["label"] == "class1"


@pytest.mark.parametrize("words", [["--help"], ["train", "--help"], ["info", "model"]])
def test_help_and_info_import_nothing_heavy(files, words):
    command = [sys.executable, "-X", "importtime", "-m", "scalecat", *words]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported and not imported & {"numpy", "dask", "sklearn", "pyarrow"}
    assert ("example:" if "--help" in words else "Estimated accuracy") in done.stdout


def test_a_wrong_label_is_pointed_out(topics):
    y = topics.draw(60, seed=0)
    row = np.flatnonzero(y == "class0")[0]
    y[row] = "class1"
    suspect = Categorizer(dims=10, embeddings="none").fit(topics.texts, y).summary_["mislabelled"][0]
    assert (suspect["id"], suspect["label"], suspect["suggested"]) == (str(row), "class1", "class0")


def test_an_unrelated_page_is_not_overwritten(cli, files):
    Path("index.html").write_text("mine")
    assert "will not be overwritten" in cli("evaluate", "model", "test.jsonl", "--report", "index.html").refusal()
