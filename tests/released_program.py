"""A program written against scalecat 0.1.0, which uses what the README, the manual and the notebooks show.

It must keep running as it stands, so do not adapt it to a change in scalecat. Each part returns the names and
values that it met. `fixtures/interface-0.1.0.json` holds what these parts returned under 0.1.0.
"""

# ruff: noqa: C408

import contextlib
import csv
import inspect
import io
import json
import pickle
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from unittest import mock

import dask.array as da
import dask.bag as db
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Client, LocalCluster
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import scalecat
from scalecat.cli import main
from scalecat.cli.arguments import parser

# What the notebooks import besides the top-level names.
NOTEBOOK_IMPORTS = {
    "experiments.docstrings": "docstrings",
    "experiments.draws": "Split",
    "experiments.nips2000": "plot reproduce tables",
    "experiments.reuters": "plot reproduce tables",
    "experiments.webkb": "plot reproduce tables",
    "report.dashboard": "Publisher",
    "runtime.progress": "watching",
}
METHODS = {
    *("fit", "transform", "fit_transform", "get_feature_names_out", "predict", "predict_proba"),
    *("explain", "suggest", "save", "load", "draw", "quarter_out", "send"),
}
# Every constructor argument, in its position.
ARGUMENTS = {
    "Tfidf": dict(max_terms=30, min_df=2, ngrams=2, stop_words=["the"], stem=True, sublinear_tf=False),
    "RandomizedPCA": dict(n_components=3, n_passes=2, random_state=1),
    "KernelPCA": dict(
        n_components=3, kernel="poly", solver="exact", gamma=0.5, degree=2, coef0=0.25, n_landmarks=20, n_passes=4,
        random_state=1,
    ),
    "LocalPCA": dict(n_components=3, n_clusters=2, min_cluster_size=4, clusterer="kmeans", n_passes=5, random_state=1),
    "DocumentFrequency": dict(n_components=3),
    "Sequel": dict(
        reducer=scalecat.RandomizedPCA(3), classifier=LogisticRegression(), class_shares={"money": 1, "sport": 1},
        max_rounds=2, random_state=1,
    ),
    "PaperSequel": dict(
        reducer=scalecat.RandomizedPCA(3), classifier=LogisticRegression(), max_rounds=2, random_state=1
    ),
    "CosineKNN": dict(reducer=scalecat.RandomizedPCA(3), n_neighbors=3, weights="uniform"),
    "LabelsOnly": dict(reducer=scalecat.RandomizedPCA(3), C=10.0),
    "Categorizer": dict(
        method="sequel", reduce="local-pca", dims=4, seed=1, classifier=LogisticRegression(),
        class_shares={"money": 1, "sport": 1}, stop_words="english", stem=True, ngrams=2, kernel="poly",
        kernel_solver="nystrom", clusterer="kmeans", neighbors=3, reading={"text_column": "body"}, work_dir="work",
    ),
    "Workspace": dict(path="work", name="mine", keep=True),
}  # fmt: skip
WORDS = {
    "money": "bank shares price market profit loan trade stock fund cash",
    "sport": "goal match team player coach league score cup field win",
}


def documents():
    """Synthetic texts, their classes, and the first 20 of those as labels."""
    generator, truth = np.random.default_rng(0), np.array(list(WORDS) * 40, object)
    texts = [f"the {' '.join(generator.choice(WORDS[name].split(), 6))} n{i}" for i, name in enumerate(truth)]
    return np.array(texts, object), truth, np.where(np.arange(len(truth)) < 20, truth, None)


TEXTS, TRUTH, LABELS = documents()


def keys_of(value):
    """The keys of nested JSON, without its values. The items of a list share one entry."""
    if isinstance(value, dict):
        return {key: keys_of(item) for key, item in value.items()}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return {"[]": keys_of(value[0])}
    return {}


def parameters_of(function):
    """Each parameter's position and default. `required` names those without which a call fails."""
    found = {"required": []}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        found[parameter.name] = {"position": position, "kind": parameter.kind.name}
        if parameter.default is not parameter.empty:
            found[parameter.name]["default"] = getattr(parameter.default, "__name__", repr(parameter.default))
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            found["required"].append(parameter.name)
    return found


def signatures():
    values, found = {name: getattr(scalecat, name) for name in ARGUMENTS}, {}
    for home, names in NOTEBOOK_IMPORTS.items():
        values |= {f"{home}.{name}": getattr(import_module(f"scalecat.{home}"), name) for name in names.split()}
    for name, value in values.items():
        found[name] = parameters_of(value)
        found |= {f"{name}.{method}": parameters_of(getattr(value, method)) for method in METHODS & {*dir(value)}}
    assert import_module("scalecat.experiments.docstrings").SUBPACKAGES
    assert issubclass(scalecat.ScalecatError, ValueError) and issubclass(scalecat.ScalecatWarning, UserWarning)
    assert scalecat.__version__
    return found


def construct(name):
    kind, arguments = getattr(scalecat, name), ARGUMENTS[name]
    for made in (kind(*arguments.values()), kind(**arguments)):
        assert all(getattr(made, key) is value for key, value in arguments.items()), name
    if hasattr(made, "get_params"):
        assert clone(made).get_params().keys() == made.get_params().keys()
    return made


def stages():
    found = {}
    tfidf = construct("Tfidf").fit(TEXTS)
    X = tfidf.fit_transform(TEXTS)
    assert (tfidf.transform(TEXTS) != X).nnz == 0
    assert len(tfidf.get_feature_names_out()) == 30

    for name in ("RandomizedPCA", "KernelPCA", "LocalPCA", "DocumentFrequency"):
        reducer = construct(name)
        assert reducer.fit_transform(X).shape == reducer.fit(X).transform(X).shape == (80, 3)
        assert len(reducer.get_feature_names_out()) == 3

    for name in ("Sequel", "PaperSequel", "CosineKNN", "LabelsOnly"):
        learner = construct(name).fit(X, LABELS)
        assert learner.score(X, TRUTH) == np.mean(learner.predict(X) == TRUTH) > 0.9, name
        assert learner.predict_proba(X).shape == (80, 2)
        found[name] = learner.classes_.tolist()

    with construct("Workspace"):
        lazy = scalecat.Tfidf().fit_transform(da.from_array(TEXTS, chunks=40))
        learner = scalecat.Sequel(scalecat.KernelPCA(3)).fit(lazy, pd.Series(LABELS))
        assert np.mean(learner.predict(lazy).compute() == TRUTH) > 0.9
    assert Path("work/mine.work").is_dir()
    return found


def categorizer():
    model = construct("Categorizer").fit(TEXTS, LABELS)
    assert model.score(TEXTS, TRUTH) > 0.9
    assert model.explain(["the goal"]) == [["goal"]]
    model.save(Path("model"))
    for copy in (pickle.loads(pickle.dumps(model)), scalecat.Categorizer.load("model")):
        np.testing.assert_allclose(copy.predict_proba(TEXTS), model.predict_proba(TEXTS), atol=1e-5)
    found = {"suggest": dict.fromkeys(model.suggest(TEXTS, n=2).column_names, {})}

    table = pd.DataFrame({"body": TEXTS, "label": LABELS})
    table.to_csv("documents.csv", index=False)
    sources = ["documents.csv", Path("documents.csv"), table, pa.table(table), dd.from_pandas(table, 2)]
    for source in [*sources, db.from_sequence(table.to_dict("records"), npartitions=2)]:
        model = scalecat.Categorizer("linear", reading={"text_column": "body"}).fit(source)
        assert np.mean(np.asarray(model.predict(source)) == TRUTH) > 0.9
    assert model.predict(da.from_array(TEXTS, chunks=40)).compute().tolist() == model.predict(list(TEXTS)).tolist()

    reading = dict(text_column=["body"], label_column="label", id_column=None, format="csv", encoding="utf-8")
    reading.update(block_size=2000, skip_bad="bad.jsonl")
    for method in ("sequel", "sequel-paper", "knn", "linear"):
        model = scalecat.Categorizer(method, dims=3, reading=reading).fit("documents.csv")
        found[method] = keys_of(model.summary_)
    for unlabeled in (None, np.nan, "", -1):
        y = [i % 2 if i < 20 else unlabeled for i in range(80)]
        assert scalecat.Categorizer("linear").fit(TEXTS, y).summary_["pool"] == 60
    wrong = np.where(np.arange(80) == 0, "sport", TRUTH)
    found["mislabelled"] = keys_of(scalecat.Categorizer(dims=3).fit(TEXTS, wrong).summary_["mislabelled"])
    return found


def flags():
    """Each command's flags with their choices, and the arguments that it requires."""
    (commands,) = [action.choices for action in parser()._actions if action.choices]
    found = {"": {flag: {} for action in parser()._actions for flag in action.option_strings}}
    for name, command in commands.items():
        found[name] = {"required": [action.dest for action in command._actions if action.required]}
        for action in command._actions:
            for flag in action.option_strings:
                found[name][flag] = dict.fromkeys(action.choices or (), {})
    return found


def commands(scheduler):
    """`demo` and `reproduce` take minutes, so only their flags are here. The slow tests run them."""
    found = {}

    def run(name, line, cluster=f"--scheduler {scheduler}"):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            assert main(f"{line} {cluster} --json".split()) == 0, line
        result = json.loads(printed.getvalue())
        found[name] = keys_of(result)
        return result

    def header(path):
        with open(path, encoding="utf-8-sig") as file:
            return next(csv.reader(file))

    table = pd.DataFrame({"key": range(80), "title": "news", "body": TEXTS, "topic": LABELS})
    table[:50].to_csv("some.data", index=False, encoding="cp1252")
    table[50:].to_csv("more.data", index=False, encoding="cp1252")
    pd.DataFrame({"text": TEXTS + " today", "label": TRUTH}).to_json("test.jsonl", orient="records", lines=True)
    reading = "--text-column title --text-column body --label-column topic --id-column key --format csv"
    reading += " --encoding cp1252 --skip-bad --block-size 20kB --work-dir work"

    assert run("ingest", f"ingest some.data --unlabeled more.data -o corpus {reading}")["documents"] == 80
    assert run("info corpus", "info corpus", "")["labelled"] == 20
    assert run("export", "export corpus --output all.csv", "")["documents"] == 80
    settings = "--dims 3 --seed 1 --class-shares money=0.5,sport=0.5 --stop-words --stem --ngrams 2"
    assert run("train", f"train some.data --unlabeled more.data -o model {reading} {settings}")["pool"] == 60
    kernel = "--reduce kernel-pca --kernel poly --kernel-solver nystrom --dims 3"
    run("train knn", f"train corpus -o knn --method knn --neighbors 3 {kernel}")
    run("train paper", "train corpus -o local --method sequel-paper --reduce local-pca --clusterer som --dims 3")
    run("train linear", "train corpus -o linear --method linear --reduce df --dims 15")
    run("info model", "info model", "")
    run("info clusters", "info local --clusters", "")
    assert run("evaluate", "evaluate model test.jsonl --report report.html", "")["accuracy"] > 0.9
    for _ in range(2):  # a script may run again over its own output
        run("predict", "predict model test.jsonl -o out.csv --top-k 2 --min-confidence 0.1 --explain", "")
        assert run("suggest", "suggest knn corpus -n 2 -o sheet.csv", "")["documents"] == 2
    for output, read in (("out.parquet", pd.read_parquet), ("out.jsonl", lambda path: pd.read_json(path, lines=True))):
        run("predict", f"predict knn test.jsonl -o {output}", "")
        assert np.mean(read(output)["label"] == TRUTH) > 0.9
    assert Path("report.html").stat().st_size
    found["columns"] = {path: header(path) for path in ("all.csv", "out.csv", "sheet.csv")}

    piped, printed = io.TextIOWrapper(io.BytesIO(b"a goal\n")), io.TextIOWrapper(io.BytesIO(), write_through=True)
    with mock.patch.object(sys, "stdin", piped), contextlib.redirect_stdout(printed):
        assert main(["predict", "model", "-", "--format", "lines", "-o", "-"]) == 0
    assert pd.read_csv(io.BytesIO(printed.buffer.getvalue()))["label"].tolist() == ["sport"]
    assert main(["info", "absent"]) == 2
    for line in (
        "demo --workers 1 --memory-limit 2GiB --performance-report dask.html --json",
        "reproduce reuters path --seeds 1 --dims 500 --stop-words english --plot plot.svg",
    ):
        parser().parse_args(line.split())
    return found


def dashboard(scheduler):
    from scalecat.report.dashboard import Publisher
    from scalecat.runtime.progress import watching

    with Client(scheduler) as client:
        page = Publisher(client, "notebook")
        with watching(page):
            model = scalecat.Categorizer("linear").fit(da.from_array(TEXTS, chunks=40), LABELS)
        page.send(status="finished")
    return {"classes": model.classes_.tolist()}


ALONE = (signatures, flags, stages, categorizer)
ON_A_CLUSTER = (commands, dashboard)

if __name__ == "__main__":
    met = {}
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        for part in (*ALONE, *ON_A_CLUSTER):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                met[part.__name__] = part() if part in ALONE else part(cluster.scheduler_address)
    parts = (",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) for part in met.values())
    print("{" + ",\n".join(f'"{name}": {{\n{lines}\n}}' for name, lines in zip(met, parts)) + "}")
