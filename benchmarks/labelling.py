"""The labelling page's figures, through a real `scalecat label`. Every answer is the corpus's own label."""

import argparse
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import corpora, synthetic_texts
from benchmarks.label_client import Server
from benchmarks.measure import run
from scalecat import Categorizer, ScalecatWarning
from scalecat.experiments.draws import Split, draw_labels, with_labels_at

FIRST_LABELS = 200  # given before the timings begin
PACE = 0.4  # seconds between key presses, so that a refit is always under way

# From the key's own timestamp to the end of the first frame after it, and whether that frame has another document.
TIMER = """() => {
  const shown = () => document.querySelector(".card[data-id]").dataset.id;
  window.presses = [];
  addEventListener("keydown", (event) => {
    const before = shown();
    requestAnimationFrame(() => {
      const moved = shown() !== before;
      setTimeout(() => presses.push({ moved, ms: performance.now() - event.timeStamp }));
    });
  }, { capture: true });
}"""


def corpus(name: str, args: argparse.Namespace) -> Split:
    split = corpora.SPLITS[name](0)
    rows, test = (
        np.sort(np.random.default_rng(0).permutation(len(texts))[: args.documents])
        for texts in (split.texts, split.test_texts)
    )
    return Split(split.texts[rows], split.labels[rows], split.test_texts[test], split.test_labels[test])


def unlabeled(path: Path, texts: np.ndarray) -> Path:
    """A document's id is its row."""
    return corpora.write_jsonl(path, texts, [None] * len(texts))


def serve(pile: Path, args: argparse.Namespace, *flags: object) -> Server:
    return Server(pile, "--labels", pile.with_suffix(".csv"), "--embeddings", args.embeddings, *flags)


def answer(server: Server, split: Split, rows: list[int]) -> None:
    for row in rows:
        server.post("label", id=str(row), labels=[split.labels[row]])


def queued(server: Server, n: int) -> list[int]:
    return [int(document["id"]) for document in server.get("queue", n=n)["documents"]]


def settle(server: Server) -> None:
    if error := server.settled()["fit_error"]:
        raise RuntimeError(error)


def teach(server: Server, split: Split) -> np.ndarray:
    """Give the first labels, and return their rows. The page offers one copy of a repeated text."""
    server.ready()
    _, texts, copies = np.unique(split.texts, return_inverse=True, return_counts=True)
    single = np.flatnonzero(copies[texts] == 1)
    rows = single[draw_labels(split.labels[single], FIRST_LABELS, seed=0)]
    answer(server, split, rows.tolist())
    settle(server)
    return rows


def labelled_pile(folder: Path, split: Split, count: int) -> Path:
    """Synthetic variants of the texts, of which the page's file has `count` labelled."""
    texts, labels = synthetic_texts.varied(split.texts, split.labels, 2 * count)
    rows = np.sort(np.unique(texts, return_index=True)[1])[:count]
    pd.DataFrame({"id": rows, "text": texts[rows], "label": labels[rows]}).to_csv(folder / "many.csv", index=False)
    return unlabeled(folder / "many.jsonl", texts)


def spread(values: list[float], unit: str) -> str:
    median, high = np.percentile(values, [50, 95])
    return f"median {median:.3g} {unit}, 95th percentile {high:.3g} {unit}"


def keys(folder: Path, args: argparse.Namespace) -> None:
    """Key press to next document, in Chromium. The peer is a key that does nothing, on the same page."""
    from playwright.sync_api import sync_playwright

    for name in args.corpora:
        split = corpus(name, args)
        pile = (
            labelled_pile(folder, split, args.labels)
            if args.labels
            else unlabeled(folder / f"{name}.jsonl", split.texts)
        )
        with serve(pile, args) as server, sync_playwright() as playwright:
            taught = server.settled()["labelled"] if args.labels else len(teach(server, split))
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.goto(f"{server.address}#label")
            page.wait_for_selector(".card[data-id] .suggested")
            page.evaluate(TIMER)
            for key in ["Enter", "F9"] * args.repeats:
                page.keyboard.press(key)
                time.sleep(PACE / 2)
            server.until(lambda state, total=taught + args.repeats: state["labelled"] == total, seconds=30)
            presses = page.evaluate("presses")
        if [press["moved"] for press in presses] != [True, False] * args.repeats:
            raise RuntimeError(f"Some presses showed no new document in the next frame: {presses}")
        ours, idle = ([press["ms"] for press in presses[first::2]] for first in (0, 1))
        print(f"{name}, {taught:,} labels: next document {spread(ours, 'ms')}; an idle key {spread(idle, 'ms')}")


def refit(folder: Path, args: argparse.Namespace) -> None:
    """A new label to a queue that has learnt it, on 20 Newsgroups. The peer is `fit` with cached features."""
    split, cache, seconds = corpus("20ng", args), folder / "cache", {"idle": [], "busy": []}
    with serve(unlabeled(folder / "pile.jsonl", split.texts), args, "--cache", cache) as server:
        rows = teach(server, split)
        for when in ["idle", "busy"] * args.repeats:
            earlier, row = queued(server, 2)
            if when == "busy":  # the worst case: a refit has just begun without this label
                answer(server, split, [earlier])
            began = time.perf_counter()
            answer(server, split, [row])
            settle(server)
            queued(server, 20)
            seconds[when].append(time.perf_counter() - began)
    for _ in range(2):  # the first fills the cache
        began = time.perf_counter()
        Categorizer(embeddings=args.embeddings, cache=cache).fit(split.texts, with_labels_at(split.labels, rows))
        peer = time.perf_counter() - began
    print(f"label to refreshed queue: {spread(seconds['idle'], 's')} (goal 2); a whole fit {peer:.1f} s")
    print(f"the same when a refit has just begun: {spread(seconds['busy'], 's')}")


def start(folder: Path, args: argparse.Namespace) -> None:
    """The command to its first document. The peer is a process that only imports what the command needs."""

    def seconds(pile: Path, *flags: object, to_the_end: bool = False) -> float:
        began = time.perf_counter()
        with serve(pile, args, *flags) as server:
            server.ready()
            [_] = queued(server, 1)
            taken = time.perf_counter() - began
            if to_the_end:
                settle(server)
        return taken

    split, cache = corpus("banking", args), ("--cache", folder / "cache")
    small = unlabeled(folder / "small.jsonl", split.texts[:10_000])
    large = unlabeled(folder / "large.jsonl", synthetic_texts.varied(split.texts, split.labels, args.large)[0])
    seconds(small, to_the_end=True)  # compiles, and fetches the encoder
    print(f"imports alone: {run(sys.executable, '-c', 'import scalecat.cli.label').seconds:.1f} s", flush=True)
    print(f"{len(split.texts[:10_000]):,} short texts: {seconds(small):.1f} s (goal 10)", flush=True)
    first = seconds(large, *cache, to_the_end=True)
    print(f"{args.large:,} synthetic ones: {first:.1f} s, and with the cache {seconds(large, *cache):.1f} s (goal 30)")


def none(folder: Path, args: argparse.Namespace) -> None:
    """How often the page suggests "none of these", with --classes for 64 classes of BANKING77 and --other."""
    split = corpus("banking", args)
    names = np.random.default_rng(args.seed).permutation(np.unique(split.labels))[:64]
    rows = np.random.default_rng(args.seed).permutation(np.flatnonzero(np.isin(split.labels, names)))
    split = Split(split.texts[rows], split.labels[rows], split.test_texts, split.test_labels)
    (folder / "classes.csv").write_text("\n".join(["label", *names]))
    flags = "--classes", folder / "classes.csv", "--other", "other"
    with serve(unlabeled(folder / "pile.jsonl", split.texts), args, *flags) as server:
        suggested, truth = [], []
        while len(truth) < 500:
            settle(server)
            documents = server.get("queue", n=args.batch)["documents"]
            rows = [int(document["id"]) for document in documents]
            suggested += [document["suggested"][0] for document in documents]
            truth += split.labels[rows].tolist()
            answer(server, split, rows)
            if len(truth) % 100 < args.batch:
                right = np.sum(np.array(suggested) == np.array(truth))
                print(
                    f"of {len(truth)} suggestions, {suggested.count('other')} are none of these and {right} are right"
                )


def labels(folder: Path, args: argparse.Namespace) -> None:
    """How many answers to the queue reach the test accuracy of random labels, under the same `Categorizer`."""
    for name in args.corpora:
        labels_needed(name, corpus(name, args), folder, args)


def labels_needed(name: str, split: Split, folder: Path, args: argparse.Namespace) -> None:
    cache = folder / "cache"

    def accuracy(rows: np.ndarray) -> float:
        model = Categorizer(embeddings=args.embeddings, cache=cache)
        model.fit(split.texts, with_labels_at(split.labels, rows))
        return 100 * float(np.mean(model.predict(split.test_texts) == split.test_labels))

    draws = (np.random.default_rng(seed).permutation(len(split.texts))[: args.random] for seed in range(args.seeds))
    goal = float(np.mean(each := [accuracy(rows) for rows in draws]))
    print(f"{name}: {args.random:,} random labels give {goal:.1f}% ({min(each):.1f} to {max(each):.1f})", flush=True)
    rows: list[int] = []
    with serve(unlabeled(folder / f"{name}.jsonl", split.texts), args, "--cache", cache) as server:
        server.ready()
        for tenths in range(4, 11):
            while missing := args.random * tenths // 10 - len(rows):
                settle(server)
                if not (batch := queued(server, min(args.batch, missing))):
                    raise RuntimeError("The queue ran out.")
                answer(server, split, batch)
                rows += batch
            settle(server)
            reached = accuracy(np.array(rows))
            print(f"  {len(rows):,} from the queue give {reached:.1f}%", flush=True)
            if reached >= goal:
                print(f"  reached with at most {len(rows) / args.random:.1f} of the labels (goal 0.5)")
                return
    print("  not reached with as many labels (goal 0.5)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    figures = {figure.__name__: figure for figure in (keys, refit, start, none, labels)}
    parser.add_argument("figure", choices=figures)
    parser.add_argument("--corpora", nargs="+", default=["banking", "20ng"], help="for keys and labels")
    parser.add_argument("--embeddings", default="auto")
    parser.add_argument("--documents", type=int, help="use only so many of a corpus, for a quick trial")
    parser.add_argument("--repeats", type=int, default=30, help="for keys and refit")
    parser.add_argument("--labels", type=int, help="for keys: start with so many, on a synthetic pile")
    parser.add_argument("--large", type=int, default=1_000_000, help="for start: documents in the large pile")
    parser.add_argument("--random", type=int, default=1000, help="for labels: how many random ones to match")
    parser.add_argument("--seeds", type=int, default=3, help="for labels: random draws")
    parser.add_argument("--batch", type=int, default=20, help="for none and labels: answers between refits")
    parser.add_argument("--seed", type=int, default=0, help="for none")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ScalecatWarning)  # of classes with a single label
    with tempfile.TemporaryDirectory() as scratch:
        figures[arguments.figure](Path(scratch), arguments)
