"""A program written against scalecat 0.1.0, which uses the whole of that release's public interface.

It must keep running as it stands, so do not adapt it to a change in scalecat. Each part returns the names and
values that it met. `fixtures/interface-0.1.0.json` is what `python released_program.py` printed under 0.1.0.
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

HOMES = {
    "categorizer": "Categorizer",
    "errors": "ScalecatError ScalecatWarning",
    "learn.knn": "CosineKNN",
    "learn.linear": "LabelsOnly",
    "learn.sequel": "Sequel",
    "learn.sequel_paper": "PaperSequel",
    "reduce.document_frequency": "DocumentFrequency",
    "reduce.kernel_pca": "KernelPCA",
    "reduce.local_pca": "LocalPCA",
    "reduce.pca": "RandomizedPCA",
    "runtime.workspace": "Workspace",
    "text.tfidf": "Tfidf",
}
# What the notebooks, the benchmarks and the deployment scripts import besides.
OTHER_IMPORTS = {
    "cli": "entry_point main",
    "experiments.docstrings": "SUBPACKAGES docstrings",
    "experiments.draws": "Split",
    "experiments.files": "members",
    "experiments.nips2000": "plot reproduce tables",
    "experiments.reuters": "listings plot reproduce tables",
    "experiments.reuters_corpus": "read_stories single_topic",
    "experiments.webkb": "plot reproduce tables",
    "experiments.webkb_corpus": "read_pages",
    "learn.suggest": "suggest",
    "report.dashboard": "Publisher",
    "report.metrics": "calibration_error",
    "report.survey": "confidence_bins",
    "runtime.blocks": "identity stored_blocks",
    "runtime.passes": "reduce_blocks",
    "runtime.progress": "watching",
    "store.hashing": "hash_strings",
    "text.documents": "as_strings text_blocks",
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
FITTED = {
    "Tfidf": "terms_ document_frequency_ idf_ n_documents_",
    "RandomizedPCA": "components_ n_components_ explained_variance_ explained_variance_ratio_ mean_ n_samples_",
    "KernelPCA": "solver_ eigenvalues_ n_components_ coefficients_",
    "LocalPCA": "clusters_ components_ n_components_ component_clusters_ explained_variance_ mean_",
    "DocumentFrequency": "columns_ n_components_ document_frequency_",
    "Sequel": "classes_ reducer_ rounds_ stopped_ class_shares_ accuracy_ suspects_",
    "PaperSequel": "classes_ reducer_ sequences_ rounds_ stopped_",
    "CosineKNN": "classes_ reducer_ n_neighbors_",
    "LabelsOnly": "classes_ reducer_",
    "Categorizer": "classes_ tfidf_ learner_ summary_",
}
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
    found = {}
    for home, names in [*HOMES.items(), *OTHER_IMPORTS.items()]:
        for name in names.split():
            value = getattr(import_module(f"scalecat.{home}"), name)
            if names == HOMES.get(home):
                assert name in scalecat.__all__ and getattr(scalecat, name) is value, name
            if callable(value) and home != "errors":
                found[f"{home}.{name}"] = parameters_of(value)
                for method_name, method in inspect.getmembers(value, inspect.isroutine):
                    if not method_name.startswith("_") and method.__module__.startswith("scalecat"):
                        found[f"{home}.{name}.{method_name}"] = parameters_of(method)
    assert issubclass(scalecat.ScalecatError, ValueError) and issubclass(scalecat.ScalecatWarning, UserWarning)
    assert scalecat.__version__
    return found


def construct(name):
    kind, arguments = getattr(scalecat, name), ARGUMENTS[name]
    for made in (kind(*arguments.values()), kind(**arguments)):
        assert all(getattr(made, key) is value for key, value in arguments.items()), name
    return made


def attributes_of(estimator):
    assert clone(estimator).get_params().keys() == estimator.get_params().keys()
    values = {name: getattr(estimator, name) for name in FITTED[type(estimator).__name__].split()}
    return {name: {"ndim": value.ndim} if hasattr(value, "ndim") else {} for name, value in values.items()}


def stages():
    found = {}
    tfidf = construct("Tfidf").fit(TEXTS)
    X = tfidf.fit_transform(TEXTS)
    assert (tfidf.transform(TEXTS) != X).nnz == (tfidf.block_weights()(pa.array(TEXTS)) != X).nnz == 0
    assert tfidf.no_rows().shape == (0, len(tfidf.get_feature_names_out())) == (0, 30)
    tfidf.check_tokenizer()
    found["Tfidf"] = {"attributes": attributes_of(tfidf), "summary": keys_of(tfidf.summary())}

    for name in ("RandomizedPCA", "KernelPCA", "LocalPCA", "DocumentFrequency"):
        reducer = construct(name)
        reducer.check_memory(*X.shape)
        assert reducer.fit_transform(X).shape == reducer.fit(X).transform(X).shape == (80, 3)
        assert clone(reducer).fit_reduced(X).shape == (80, 3)
        assert reducer.projection(X[:0])(X).shape[1] == len(reducer.get_feature_names_out()) == 3
        found[name] = {"attributes": attributes_of(reducer), "summary": keys_of(reducer.summary())}
    assert sorted(sum(construct("LocalPCA").fit(X).cluster_terms(tfidf.terms_), [])) == sorted(tfidf.terms_)

    for name in ("Sequel", "PaperSequel", "CosineKNN", "LabelsOnly"):
        learner = construct(name).fit(X, LABELS)
        assert learner.score(X, TRUTH) == np.mean(learner.predict(X) == TRUTH) > 0.9, name
        np.testing.assert_allclose(learner.block_probabilities(X[:0])(X), learner.predict_proba(X), atol=1e-5)
        assert learner.block_features(X[:0])(X).shape == (80, 3)
        found[name] = {"attributes": attributes_of(learner), "summary": keys_of(learner.summary())}

    with construct("Workspace") as work:
        lazy = scalecat.Tfidf().fit_transform(da.from_array(TEXTS, chunks=40))
        learner = scalecat.Sequel(scalecat.KernelPCA(3)).fit(lazy, pd.Series(LABELS))
        assert np.mean(learner.predict(lazy).compute() == TRUTH) > 0.9
        work.spare(work.folder("name", "key"), learner)
    assert Path("work/mine.work").is_dir()
    return found


def categorizer():
    model = construct("Categorizer").fit(TEXTS, LABELS)
    assert model.score(TEXTS, TRUTH) > 0.9 and "goal" in sum(model.term_clusters(), [])
    assert model.explain(["the goal"]) == [["goal"]]
    weigh, score = pickle.loads(pickle.dumps(model.block_functions()))
    model.save(Path("model"))
    for probabilities in (score(weigh(pa.array(TEXTS))), scalecat.Categorizer.load("model").predict_proba(TEXTS)):
        np.testing.assert_allclose(probabilities, model.predict_proba(TEXTS), atol=1e-5)
    found = {"attributes": attributes_of(model), "suggest": dict.fromkeys(model.suggest(TEXTS, n=2).column_names, {})}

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


def helpers():
    """As the notebooks and the benchmarks call them."""
    from scalecat.experiments.draws import Split
    from scalecat.runtime.progress import watching
    from scalecat.scored.metrics import calibration_error
    from scalecat.scored.suggest import suggest
    from scalecat.scored.survey import confidence_bins
    from scalecat.store.hashing import hash_strings
    from scalecat.text.documents import as_strings, text_blocks

    split, events = Split.quarter_out(TEXTS, TRUTH, seed=0), []
    y, tfidf = split.draw(20, seed=0, equal=True), scalecat.Tfidf()
    with watching(events.append):
        learner = scalecat.Sequel(scalecat.RandomizedPCA(3)).fit(tfidf.fit_transform(split.texts), y)
    known = hash_strings(as_strings(split.texts[np.not_equal(y, None)]))
    rows = np.array(suggest(text_blocks(split.texts), tfidf, learner, known, 2)["id"].to_pylist(), int)
    assert y[rows].tolist() == [None, None]
    return {
        "event": keys_of(events[0]),
        "calibration error": round(calibration_error(confidence_bins(np.full(4, 0.75), np.arange(4) < 2)), 6),
    }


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


ALONE = (signatures, flags, stages, categorizer, helpers)
ON_A_CLUSTER = (commands, dashboard)

if __name__ == "__main__":
    met = {}
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        for part in (*ALONE, *ON_A_CLUSTER):
            with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
                met[part.__name__] = part() if part in ALONE else part(cluster.scheduler_address)
    parts = (",\n".join(f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in part.items()) for part in met.values())
    print("{" + ",\n".join(f'"{name}": {{\n{lines}\n}}' for name, lines in zip(met, parts)) + "}")
