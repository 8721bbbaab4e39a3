"""Key press to next document on the labelling page, in Chromium: `python -m benchmarks.labelling`.

The peer is a key that does nothing, on the same page. The corpus is synthetic, and half of it has labels at the start.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from playwright.sync_api import sync_playwright

from benchmarks import corpora, synthetic_texts
from benchmarks.label_client import Server

PACE = 0.4  # seconds between answers, so that a refit is always under way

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


def write_inputs(folder: Path, count: int) -> tuple[Path, Path]:
    """Variants of BANKING77's texts, and a file with `count` of their labels. A document's id is its row."""
    split, labels_file = corpora.banking(), folder / "labels.csv"
    texts, labels = synthetic_texts.varied(split.texts, split.labels, 2 * count)
    pd.DataFrame({"text": texts[:count], "label": labels[:count]}).to_csv(labels_file, index_label="id")
    return corpora.write_jsonl(folder / "corpus.jsonl", texts, [None] * len(texts)), labels_file


def main(folder: Path, count: int, repeats: int) -> None:
    corpus, labels_file = write_inputs(folder, count)
    with Server(corpus, "--labels", labels_file) as server, sync_playwright() as playwright:
        server.settled()
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{server.address}#label")
        page.wait_for_selector(".card[data-id] .suggested")
        page.evaluate(TIMER)
        for key in ["Enter", "F9"] * repeats:
            page.keyboard.press(key)
            time.sleep(PACE / 2)
        server.until(lambda state: state["labelled"] == count + repeats, seconds=30)
        presses = page.evaluate("presses")
    if [press["moved"] for press in presses] != [True, False] * repeats:
        raise RuntimeError(f"Some presses showed no new document in the next frame: {presses}")
    for first, what in enumerate(("next document", "an idle key")):
        median, high = np.percentile([press["ms"] for press in presses[first::2]], [50, 95])
        print(f"{what}: median {median:.0f} ms, 95th percentile {high:.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labels", type=int, default=20_000)
    parser.add_argument("--repeats", type=int, default=30)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), arguments.labels, arguments.repeats)
