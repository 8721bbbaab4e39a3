"""`--effort`, from the flag to the scorer, and what is said of it. The texts are synthetic."""

import csv
from types import SimpleNamespace

import numpy as np
import pytest
from dask.base import tokenize

from benchmarks.corpora import write_jsonl
from scalecat import Categorizer, Encoder, ScalecatError
from scalecat.api.inputs import Inputs
from scalecat.api.predicting import predictor_of, scored_texts
from scalecat.api.running import Running
from scalecat.api.session import Session
from scalecat.cli import console, main
from scalecat.cli.arguments import inputs_of, parser, running_of, settings_of
from scalecat.cli.stored import describe_model
from scalecat.embed.loading import find_encoder
from scalecat.learn.sequel import Sequel
from scalecat.runtime import progress
from scalecat.text.documents import as_strings
from scalecat.web.results import CorpusJobs
from tests.learn.test_with_encoder import NEW, TEXTS, Y


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    if find_encoder("auto") is None:
        pytest.skip("needs the default encoder")
    path = tmp_path_factory.mktemp("effort") / "model"
    Categorizer(dims=10, effort="fast").fit(TEXTS, Y).save(path)
    return str(path)


def test_a_model_remembers_its_effort_and_a_flag_overrules(saved, tmp_path, monkeypatch):
    read, encode = set(), Encoder.encode
    monkeypatch.setattr(Encoder, "encode", lambda self, texts, **k: read.update(texts) or encode(self, texts, **k))
    monkeypatch.chdir(tmp_path)
    with open("new.csv", "w") as file:
        csv.writer(file).writerows([["text", "label"], [NEW[0], "animal"], *([text, ""] for text in NEW[1:])])
    for command in ["predict", "-o", "p.csv"], ["count"], ["evaluate"], ["suggest", "-n", "1", "-o", "s.csv"]:
        read.clear()
        main([*command, saved, "new.csv"])
        assert read == set()
        main([*command, saved, "new.csv", "--effort", "best"])
        assert len(read) == len(NEW)


def test_set_params_changes_the_effort_of_a_fitted_model(saved):
    model, unknown = Categorizer.load(saved), as_strings(["puppy"])
    fast, key = model.predict_proba(NEW), tokenize(predictor_of(model))
    assert scored_texts(model, unknown).answers.is_missing.all()
    assert not np.allclose(model.set_params(effort="best").predict_proba(NEW), fast)
    assert not scored_texts(model, unknown).answers.is_missing.any()
    assert tokenize(predictor_of(model)) != key  # or else a rerun would take up the other effort's scores
    with pytest.raises(ScalecatError, match="Choose fast, normal or best"):
        model.set_params(effort="most").predict(NEW)


def test_the_page_finishes_with_the_effort_of_its_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pile.csv").write_text("text\na cat\n")
    args = parser().parse_args(["label", "pile.csv", "--labels", "labels.csv", "--effort", "best"])
    jobs = CorpusJobs(inputs_of(args), args.labels, settings_of(args), running_of(args))
    assert [command.count("--effort best") for command in jobs.finish_commands()] == [1, 0, 0]


def test_the_measured_speed_is_not_saved(tmp_path, monkeypatch):
    learn = Sequel.fit_views

    def measured(self, *evidence):
        learn(self, *evidence).embeddings_ = {"used": False, "tokens_per_second": 5.0}
        return self

    monkeypatch.setattr(Sequel, "fit_views", measured)
    model = Categorizer(dims=10, embeddings="none").fit(TEXTS, Y)
    model.save(tmp_path / "model")
    loaded = Categorizer.load(tmp_path / "model")
    assert model.tokens_per_second_ == 5
    assert loaded.summary_["embeddings"] == loaded.learner_.embeddings_ == {"used": False}


def test_the_summary_names_each_encoder_and_what_best_would_gain(saved):
    encoders = [{"model": "a", "used": True, "reason": "it helps"}, {"model": "b", "used": False, "reason": "not so"}]
    choice = {"used": True, "share_encoded": 0.2, "encoders": encoders, "best": {"gain": 0.034, "tokens": 6e6}}
    result = Categorizer.load(saved).summary_ | {"model": "m", "effort": "normal", "embeddings": choice}
    assert list(describe_model(result | {"tokens_per_second": 1e4}, verbose=False))[-4:] == [
        "Encoder: a is used, because it helps.",
        "Encoder: b was not used, because not so.",
        "`predict` will encode only where the words are not enough: 20% of documents like these.",
        "--effort best would add about 3.4 points of accuracy, and take about 10 minutes on this corpus.",
    ]
    assert list(describe_model(result, verbose=False))[-1].endswith("3.4 points of accuracy.")
    assert "would add" not in "".join(describe_model(result | {"effort": "best"}))


def test_a_log_gets_the_time_left_as_soon_as_a_pass_proves_long(monkeypatch, capsys):
    def run(stage, seconds_and_amounts):
        clock = SimpleNamespace(now=0)
        for module in (console, progress):
            monkeypatch.setattr(module, "monotonic", lambda: clock.now)
        counter = progress.Progress(stage, 100, "texts")
        for clock.now, amount in seconds_and_amounts:
            counter.advance(amount)

    with progress.watching(console.Terminal()):
        run("short", [(1, 20), (3, 40), (5, 40)])
        run("encode", [(3, 1), (3, 1), (6, 2), (30, 16), (120, 60), (150, 20)])
    assert capsys.readouterr().err.splitlines() == [
        "encode: 4 of 100 texts, about 2 minutes left",
        "encode: 80 of 100 texts, about 30 seconds left",
    ]


def test_a_small_corpus_is_cut_into_blocks_only_for_an_encoder(saved, folder):
    write_jsonl(folder / "new.jsonl", NEW * 50, [None] * len(NEW) * 50)
    blocks = {}
    for effort in "fast", "normal":
        session = Session("count", Running(effort=effort), Inputs(["new.jsonl"]), model_path=saved)
        with session.opened() as opened:
            blocks[effort] = len(opened.documents.blocks)
    assert blocks["fast"] == 1 and blocks["normal"] > 3


MISTAKES = [
    "train new.csv --text-column wrong -o out",
    "train new.csv --label-column wrong -o out",
    "train new.csv -o new.csv/model",
    "predict MODEL new.csv --text-column wrong -o out.csv",
    "predict MODEL new.csv -o new.csv/out.csv",
    "predict MODEL new.csv -o out.wrong",
    "predict MODEL new.csv no-text.csv -o out.csv",
    "count MODEL new.csv --by wrong",
    "count MODEL new.csv --by text --period month",
    "count MODEL new.csv --by label --compare animal wrong",
    "count MODEL new.csv --audit missing.csv",
    "count MODEL new.csv --audit broken.csv",
    "count MODEL new.csv -o new.csv/out.csv",
    "evaluate MODEL new.csv --label-column wrong",
    "evaluate MODEL new.csv --by wrong",
    "evaluate MODEL new.csv --report new.csv/out.html",
    "suggest MODEL new.csv -o new.csv/out.csv",
    "suggest MODEL new.csv --audit --by wrong -o out.csv",
    "suggest MODEL new.csv --audit --after missing.csv -o out.csv",
]


@pytest.mark.parametrize("command", MISTAKES)
def test_a_mistake_is_refused_before_anything_is_encoded(saved, folder, monkeypatch, capsys, command):
    encoded, vectors = [], Encoder.cached_vectors
    monkeypatch.setattr(Encoder, "cached_vectors", lambda *arguments: encoded.append(1) or vectors(*arguments))
    with open("new.csv", "w") as file:
        csv.writer(file).writerows([["text", "label"], *zip(TEXTS, Y)])
    (folder / "no-text.csv").write_text("a,b\n1,2\n")
    (folder / "broken.csv").write_text(f"id,text,label,design\nnew.csv:1,{TEXTS[0]},animal,wrong\n")
    words = [saved if word == "MODEL" else word for word in command.split()]
    assert (main([*words, "--effort", "best"]), encoded) == (2, []), capsys.readouterr().err
