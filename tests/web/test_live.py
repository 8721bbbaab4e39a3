import csv
import shlex
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.corpora import write_jsonl
from scalecat import Categorizer, Workspace
from scalecat.api.inputs import Inputs
from scalecat.api.running import Running
from scalecat.cli import commands
from scalecat.cli.arguments import parser
from scalecat.embed.loading import find_encoder
from scalecat.errors import ScalecatError
from scalecat.sources.ingest import Source, read_sources
from scalecat.sources.records import ReadOptions
from scalecat.web import live as fitting
from scalecat.web.live import LearningProgress, LiveModel, covering, useful_order
from scalecat.web.results import BackgroundJob, CorpusJobs, Made, Measured
from scalecat.web.sample import Labelled, Sample
from tests.fixtures.tiny_encoder import write_encoder

NO_SHEET = pa.schema(dict.fromkeys(["id", "text", "label", "design"], pa.string())).empty_table()


def settings(**changed):
    return Categorizer(**{"dims": 10, "embeddings": "none", **changed})


@contextmanager
def reading(path, **options):
    with Workspace() as work:
        yield read_sources([Source(path, ReadOptions(**options))], work)


def sample_of(path, block_size=2**24, **changed):
    with reading(path, block_size=block_size, multi_label=changed.get("multi_label", False)) as corpus:
        return Sample(corpus, settings(**changed))


def parsed(command):
    return parser().parse_args(shlex.split(command)[1:])


def run(command):
    args = parsed(command)
    return getattr(commands, args.command)(args)


def truth(topics, rows):
    return {str(row): Labelled(topics.texts[row], (topics.labels[row],)) for row in rows}


def answered(sheet, topics, rows):
    labels = [topics.labels[int(id_)] if at in rows else None for at, id_ in enumerate(sheet["id"].to_pylist())]
    return sheet.set_column(2, "label", pa.array(labels, pa.string()))


def wait_for(is_reached):
    deadline = time.monotonic() + 120
    while not is_reached():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def settled(live):
    wait_for(lambda: not live.encoding and not live.fitting)
    return live.snapshot


def write_sheet(path, rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([("id", "text", "label"), *rows])


def learnt(sample, labels=None):
    """The model after one refit, with its threads stopped."""
    live = LiveModel(sample)
    if labels is not None:
        live.set_labels(labels)
    settled(live)
    live.close()
    return live


def accuracy(snapshot, topics):
    return np.mean([snapshot.guess(str(row)).suggested == [label] for row, label in enumerate(topics.labels)])


@pytest.fixture(scope="module")
def source(tmp_path_factory, topics):
    return write_jsonl(tmp_path_factory.mktemp("live") / "pile.jsonl", topics.texts, [None] * len(topics.texts))


@pytest.fixture(scope="module")
def sample(source):
    return sample_of(source)


@pytest.fixture(scope="module")
def snapshot(sample, topics):
    return learnt(sample, truth(topics, range(30))).snapshot


@pytest.mark.parametrize(("limit", "value"), [("SAMPLE", 100), ("SAMPLE_BYTES", 20_000)])
def test_the_sample_is_bounded_and_the_same_for_any_block_size(source, monkeypatch, limit, value):
    monkeypatch.setattr(f"scalecat.web.sample.{limit}", value)
    whole, cut = sample_of(source), sample_of(source, block_size=8000)
    assert whole.documents == cut.documents
    assert (whole.corpus_size, 50 < len(whole) <= 100) == (600, True)
    assert max(int(document.id) for document in whole.documents) > 500


def test_copies_are_offered_once_and_count_each_time(tmp_path, topics):
    texts = [*topics.texts, *[topics.texts[0]] * 400]
    sample = sample_of(write_jsonl(tmp_path / "pile.jsonl", texts, [*topics.labels[:30], *[None] * 970]))
    live = learnt(sample)
    assert sorted(document.text for document in live.snapshot.queue(n=2000)) == sorted(topics.texts[30:])
    expected = 400 + (topics.labels == topics.labels[0]).sum()
    assert live.snapshot.sizes[topics.labels[0]] == pytest.approx(expected, rel=0.08)


def test_labels_from_outside_the_sample_are_learnt(source, topics, monkeypatch):
    monkeypatch.setattr("scalecat.web.sample.SAMPLE", 300)
    sample = sample_of(source)
    outside = [row for row in range(600) if sample.document(str(row)) is None][:30]
    snapshot = learnt(sample, truth(topics, outside)).snapshot
    assert np.mean([snapshot.guess(id_).suggested == [topics.labels[int(id_)]] for id_, _ in sample.documents]) > 0.85
    assert snapshot.guess(str(outside[0])).suggested == [topics.labels[outside[0]]]


def test_themes_and_search(sample, topics):
    themes = sample.themes()
    assert sum(theme.size for theme in themes) == pytest.approx(600, abs=10)
    assert {topics.labels[int(theme.examples[0]["id"])] for theme in themes} == set(topics.labels)
    assert {d.text for d in sample.search("TOPIC1X149")} == {t for t in topics.texts if "topic1x149" in t} != set()
    assert sample.search("absent (") == sample.search(" ") == []
    with pytest.raises(ScalecatError, match="Search by words"):
        sample.search("anything", by="meaning")


def test_covering_is_the_plain_greedy_choice():
    generator = np.random.default_rng(0)
    points = generator.normal(size=(63, 5)).astype(np.float32)
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    weights, likeness, taken = generator.random(60), np.maximum(points[:60] @ points.T, 0) ** 3, [60, 61, 62]
    for _ in range(10):
        taken.append(max(range(60), key=lambda row: weights @ likeness[:, [*taken, row]].max(axis=1)))
    assert covering(points[:60], weights, points[60:], 10) == taken[3:]


def test_without_two_classes_the_queue_covers_the_pile(sample, topics):
    first = learnt(sample).snapshot.queue(n=5)
    assert {topics.labels[int(document.id)] for document in first} == set(topics.labels)
    live = learnt(sample, truth(topics, np.flatnonzero(topics.labels == "class1")[:3]))
    assert (live.error, live.snapshot.guess("5"), live.snapshot.sizes) == (None, ([], []), {})
    assert np.mean([topics.labels[int(d.id)] == "class1" for d in live.snapshot.queue("class", "class1")]) > 0.8


def test_the_snapshot_follows_the_labels(snapshot, topics):
    assert accuracy(snapshot, topics) > 0.9
    assert len(snapshot.sizes) == 3
    for name, estimate in snapshot.sizes.items():
        assert estimate == pytest.approx((topics.labels == name).sum(), rel=0.15)
    members = snapshot.queue("class", "class2", n=10)
    assert {topics.labels[int(document.id)] for document in members} == {"class2"}
    assert snapshot.words(members[0].text, "class2")[0].startswith("topic2")


def test_sizes_are_withheld_while_classes_are_still_being_found(sample, topics):
    lone = {str(row): Labelled(topics.texts[row], (f"new{row}",)) for row in range(30, 35)}
    snapshot = learnt(sample, truth(topics, range(30)) | lone).snapshot
    assert (len(snapshot.fit.classes), snapshot.sizes) == (8, {})


def test_sizes_leave_out_a_much_repeated_text_that_is_like_no_label(tmp_path, topics):
    texts = [*topics.texts, *["w300 w301 w302 w303"] * 400]
    sample = sample_of(write_jsonl(tmp_path / "pile.jsonl", texts, [*topics.labels[:30], *[None] * 970]))
    assert sample.has_terms.all() and sum(learnt(sample).snapshot.sizes.values()) == pytest.approx(600, abs=20)


def test_the_useful_queue_is_of_doubtful_documents_without_labels(snapshot):
    everything = [document.id for document in snapshot.queue(n=1000)]
    assert sorted(map(int, everything)) == list(range(30, 600))
    assert [document.id for document in snapshot.queue(n=3, exclude={everything[0]})] == everything[1:4]
    doubts = [1 - snapshot.guess(id_).ranked[0][1] for id_ in everything]
    assert np.mean(doubts[:20]) > 1.5 * np.mean(doubts)


def test_a_wrong_label_is_suspect(sample, topics):
    wrong = "class0" if topics.labels[7] != "class0" else "class1"
    labels = truth(topics, range(90)) | {"7": Labelled(topics.texts[7], (wrong,))}
    assert learnt(sample, labels).snapshot.queue("suspect")[0].id == "7"


def test_class_names_alone_give_a_model(source, topics):
    keywords = {f"class{c}": " ".join(f"topic{c}x{i}" for i in range(30)) for c in range(3)}
    sample = sample_of(source, classes=keywords)
    assert accuracy(learnt(sample).snapshot, topics) > 0.8


def test_rename_reaches_the_named_classes_and_other(source, topics):
    keywords = {f"class{c}": " ".join(f"topic{c}x{i}" for i in range(30)) for c in range(2)}
    sample = sample_of(source, classes=keywords, other="none", rename={"class0": "zero", "none": "rest"})
    assert (sample.other, sorted(learnt(sample).snapshot.fit.classes)) == ("rest", ["class1", "rest", "zero"])


def test_one_class_against_other(source, topics):
    labels = truth(topics, np.flatnonzero(topics.labels == "class1")[:10])
    sample, strangers = sample_of(source, other="none"), np.flatnonzero(topics.labels != "class1")
    guesses = list(map(learnt(sample, labels).snapshot.guess, map(str, range(600))))
    assert np.mean([(guess.ranked[0][0] == "class1") for guess in guesses] == (topics.labels == "class1")) > 0.8
    assert {guesses[row].suggested[0] for row in strangers} == {"class1"}  # nobody has answered "none of these" yet

    labels |= {str(row): Labelled(topics.texts[row], ("none",)) for row in strangers[:3]}
    snapshot = learnt(sample, labels).snapshot
    assert np.mean([snapshot.guess(str(row)).suggested == ["none"] for row in strangers]) > 0.8


def test_several_labels(tmp_path, topics):
    sets = [{"class0": ["a", "b"], "class1": ["b"], "class2": []}[label] for label in topics.labels]
    path = write_jsonl(tmp_path / "pile.jsonl", topics.texts, [*sets[:60], *[None] * 540])
    snapshot = learnt(sample_of(path, multi_label=True)).snapshot
    assert len(snapshot.labels) == 60
    assert np.mean([sorted(snapshot.guess(str(row)).suggested) == sets[row] for row in range(60, 600)]) > 0.8


@pytest.mark.parametrize("changed", [{"method": "linear"}, {"method": "knn"}, {"reduce": "df", "dims": 400}])
def test_other_methods(source, topics, changed):
    live = learnt(sample_of(source, **changed), truth(topics, range(90)))
    assert (live.error, len(live.snapshot.queue()), accuracy(live.snapshot, topics) > 0.6) == (None, 20, True)


@pytest.mark.parametrize("texts", [["one text"], ["goal", "bank", "late goal"], ["가나 다라", "!!!", "", "שלום עולם"]])
def test_a_tiny_pile_can_be_labelled_to_its_end(tmp_path, texts):
    sample, labels = sample_of(write_jsonl(tmp_path / "pile.jsonl", texts, [None] * len(texts))), {}
    assert len(sample.themes()) == 1
    while documents := (live := learnt(sample, labels)).snapshot.queue():
        labels[documents[0].id] = Labelled(documents[0].text, ("ab"[len(labels) % 2],))
        assert live.error is None
    assert (live.error, sorted(given.text for given in labels.values())) == (None, sorted(set(texts) - {"", "!!!"}))


def test_requests_coalesce_and_a_failed_fit_is_survived(sample, topics, monkeypatch):
    entered, go_on, sizes, fit = threading.Event(), threading.Event(), [], fitting.fit

    def slow_fit(sample, labels, descriptions):
        sizes.append(len(labels))
        entered.set()
        go_on.wait(30)
        if len(labels) == 20:
            raise ScalecatError("It broke.")
        return fit(sample, labels, descriptions)

    monkeypatch.setattr(fitting, "fit", slow_fit)
    live = LiveModel(sample)
    assert entered.wait(30)
    for count in range(1, 21):
        live.set_labels(truth(topics, range(count)))
    assert (live.fitting, len(live.snapshot.queue())) == (True, 20)
    go_on.set()
    assert (len(settled(live).queue()), sizes, live.error) == (20, [0, 20], "It broke.")
    live.set_labels(truth(topics, range(21)))
    assert (settled(live).version, live.error, live.fitting) == (3, None, False)
    live.close()


def test_helping_measures_the_predictions_that_changed(sample, topics, snapshot):
    early = fitting.fit(sample, truth(topics, range(30)), [])
    early.of_sample[:150] = np.roll(snapshot.fit.of_sample[:150], 1, axis=1)
    early.of_sample[150:] = snapshot.fit.of_sample[150:]
    learning = LearningProgress().after(early, 10).after(snapshot.fit, 15)
    assert (learning.verdict, learning.history) == (None, ())
    learning = learning.after(snapshot.fit, 30)
    assert (learning.verdict, "Labels 11 to 30 changed 25.0%" in learning.text) == ("yes", True)
    assert learning.after(snapshot.fit, 50).verdict is None
    assert learning.after(snapshot.fit, 50).after(snapshot.fit, 70).verdict == "little"


@pytest.fixture
def jobs(folder, source, topics):
    write_sheet("labels.csv", [(row, topics.texts[row], topics.labels[row]) for row in range(20)])
    return CorpusJobs(Inputs([str(source)]), "labels.csv", settings(), Running())


def test_commands_carry_the_settings():
    model = settings(rename={"a b": "c"}, class_shares={"c": 0.5}, stem=True, other="-x", cache="kept")
    jobs = CorpusJobs(Inputs(["pile.csv"], text_column=["a", "b"]), "labels.csv", model, Running(2, cache="kept"))
    train, *others = map(parsed, jobs.finish_commands())
    assert {name: getattr(train, name) for name in model.get_params() if name in train} == {
        name: value for name, value in model.get_params().items() if name in train
    }
    assert [(args.text_column, args.workers) for args in others] == [(["a", "b"], 2)] * 2


@pytest.mark.slow
def test_finishing_writes_the_outputs_and_spares_a_changed_file(jobs, folder, topics):
    def finished():
        finishing.start(partial(Made(jobs).finish, jobs, "", ""))
        finishing.start(lambda: sys.exit("It was started twice."))
        wait_for(lambda: finishing.state.status != "running")
        return finishing.state

    finishing = BackgroundJob()
    assert finished() == ("done", None, 0, 0, None, None)
    with open(jobs.predictions, encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert sorted(int(row["id"]) for row in rows) == list(range(600))
    assert np.mean([row["scalecat_label"] == topics.labels[int(row["id"])] for row in rows]) > 0.9
    assert "scalecat report" in (folder / jobs.report).read_text()
    assert [shlex.split(line)[1] for line in jobs.finish_commands()] == ["train", "predict", "evaluate"]

    (folder / jobs.predictions).write_text("mine")
    assert (finished().status, (folder / jobs.predictions).read_text()) == ("failed", "mine")
    assert "labels.predictions.csv" in finishing.state.error


@pytest.mark.filterwarnings("ignore:.*smaller audit")
def test_an_audit_gives_the_counts_of_the_command_and_outlives_a_restart(jobs, source, topics):
    jobs.train()
    audit = Measured.of(jobs, "audit.csv", NO_SHEET, more=False)
    assert len(audit.sheet) == 300
    with pytest.raises(ScalecatError, match="The figures appear after 10 answers"):
        audit.counted(answered(audit.sheet, topics, range(9)))
    with pytest.raises(ScalecatError, match=f"Label the ids .?{audit.sheet['id'][40]}"):
        audit.counted(answered(audit.sheet, topics, {*range(60)} - {40}))
    (sheet := answered(audit.sheet, topics, range(40))).to_pandas().to_csv("audit.csv", index=False)
    assert audit.counted(sheet)["totals"] == run(jobs.count_command("audit.csv"))["totals"]

    write_sheet("labels.csv", [(row, topics.texts[row], topics.labels[row]) for row in range(50)])
    jobs.train()
    again = Measured.of(jobs, "audit.csv", sheet := answered(audit.sheet, topics, range(300)), more=True)
    assert (again.sheet[:300].to_pylist(), len(again.sheet)) == (sheet.to_pylist(), 600)
    stranger = pa.table([["stranger"], ["no text of the corpus"], ["class0"], [None]], schema=NO_SHEET.schema)
    with pytest.raises(ScalecatError, match="an audit of another"):
        Measured.of(jobs, "audit.csv", stranger, more=False)


@pytest.mark.filterwarnings("ignore:.*smaller audit")
def test_an_audit_gives_the_counts_of_the_command_after_its_open_rows_were_learnt(jobs, topics):
    jobs.train()
    sheet = answered(Measured.of(jobs, "audit.csv", NO_SHEET, more=False).sheet, topics, range(40))
    sheet.to_pandas().to_csv("audit.csv", index=False)
    # Every third of these labels is wrong, so that the held-out probabilities are far from the model's own.
    rows = list(map(int, sheet["id"].to_pylist()[40:160]))
    labels = [(row, topics.texts[row], topics.labels[row] if at % 3 else "class0") for at, row in enumerate(rows)]
    write_sheet("labels.csv", labels)
    jobs.train()
    assert Measured.of(jobs, "audit.csv", sheet, more=False).counted(sheet) == run(jobs.count_command("audit.csv"))


def test_the_encoder_joins_in_the_background(shared, tmp_path):
    split = shared.banking()
    rows = np.flatnonzero(np.isin(split.labels, np.unique(split.labels)[:8]))
    sample = sample_of(write_jsonl(tmp_path / "pile.jsonl", split.texts[rows], [None] * len(rows)), embeddings="auto")
    assert len(sample.vectors) == 0
    labels = {str(at): Labelled(split.texts[row], (split.labels[row],)) for at, row in list(enumerate(rows))[::30]}
    snapshot = learnt(sample, labels).snapshot
    assert (snapshot.fit.learner.embeddings_["used"], len(sample.vectors)) == (True, len(sample))
    assert (
        np.mean([snapshot.guess(id_).suggested == [split.labels[rows[int(id_)]]] for id_, _ in sample.documents]) > 0.9
    )
    matches = [split.labels[rows[int(d.id)]] for d in sample.search("teenagers", "meaning")]
    assert matches[:5] == ["age_limit"] * 5 and len(matches) < len(sample) / 4 and sample.meaning_note is None


def test_a_search_by_meaning_says_why_the_encoder_failed(source):
    with pytest.warns(match="The encoder stopped"):
        sample = learnt(sample_of(source, embeddings="./nowhere")).sample
    with pytest.raises(ScalecatError, match="nowhere: there is no such folder"):
        sample.search("anything", by="meaning")


def test_the_time_left_of_encoding_counts_only_texts_that_the_cache_lacks(source, tmp_path, monkeypatch):
    monkeypatch.setenv("SCALECAT_VECTOR_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("scalecat.web.sample.AT_ONCE", 10)
    tiny = write_encoder(tmp_path / "tiny", [["cat"], ["dog"]])
    sample = sample_of(source, embeddings=tiny)
    find_encoder(tiny).encode(sample.texts[40:])
    monkeypatch.setattr("scalecat.runtime.progress.monotonic", iter([0, 0, 10, 20, 30, 40]).__next__)
    left = [sample.encoding_left for _ in sample.encode()]
    assert left[:5] == [None, "about 20 seconds", "about 10 seconds", None, None]
    assert len(sample.vectors) == len(sample)


def test_the_queue_starts_with_common_texts_and_asks_about_a_phrase_once(topics, tmp_path):
    texts = [*topics.texts[:200], *[topics.texts[200]] * 30, *["N/A", "n.a.", "-"] * 25]
    sample = sample_of(write_jsonl(tmp_path / "pile.jsonl", texts, [None] * len(texts)))
    queue = [sample.texts[row] for row in useful_order(sample, None, [])]
    assert queue[0] in ("N/A", "n.a.") and queue[1] == topics.texts[200]
    assert not {"N/A", "n.a.", "-"} & set(queue[1:])
    assert not {"N/A", "n.a."} & {sample.texts[row] for row in useful_order(sample, None, ["N/A"])}


def test_a_parent_alone_and_no_answer_are_neither_classes_nor_slips(topics, tmp_path):
    tree = {"class0": "a > x", "class1": "a > y", "class2": "b > z"}
    within_a, within_b = (np.flatnonzero(topics.labels[30:] == name)[:2] + 30 for name in ("class0", "class2"))
    vague = {within_a[0]: "a", within_b[0]: "b", within_b[1]: "(no answer)"}
    labels = {row: tree[topics.labels[row]] for row in range(30)} | vague
    texts = [*topics.texts[:200], *[topics.texts[row] for row in vague] * 100]
    texts += ["N/A", *(f"unique{number}" for number in range(60))]
    sample = sample_of(write_jsonl(tmp_path / "pile.jsonl", texts, [labels.get(row) for row in range(len(texts))]))
    snapshot = learnt(sample).snapshot
    assert snapshot.fit.classes == list(tree.values())
    sizes = np.unique(topics.labels[:200], return_counts=True)[1] + [100, 0, 99]
    assert [snapshot.sizes[name] for name in tree.values()] == pytest.approx(sizes, abs=15)
    assert not {int(document.id) for document in snapshot.queue("suspect")} & set(vague)
    assert "N/A" not in {example["text"] for theme in sample.themes() for example in theme.examples}
