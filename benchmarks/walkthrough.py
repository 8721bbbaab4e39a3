"""The example of docs/using.md: run its commands on BANKING77, and print what they print.

No person labels here. Every answer, on the page and in the audit, is the corpus's own label.
"""

import argparse
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks import corpora
from benchmarks.label_client import Server

TOPICS = [
    "lost_or_stolen_card",
    "passcode_forgotten",
    "request_refund",
    "terminate_account",
    "transaction_charged_twice",
]
NAMES = "--classes classes.csv --other other"
ANSWERS = 100
BATCH = 10  # answers between two refits of the page's model


def write_inputs() -> dict[str, str]:
    """Write the pile without its labels, and the class names. Return the right answer for each id."""
    banking = corpora.banking()
    pile = pd.DataFrame({"text": banking.texts, "label": banking.labels})
    pile = pile.sample(frac=1, random_state=0, ignore_index=True)  # the corpus is sorted by class
    pile["text"].to_csv("queries.csv", index_label="id")
    pd.DataFrame({"label": TOPICS}).to_csv("classes.csv", index=False)
    return {str(row): label if label in TOPICS else "other" for row, label in enumerate(pile["label"])}


def scalecat(arguments: str) -> None:
    print(f"\n$ scalecat {arguments}", flush=True)
    subprocess.run([sys.executable, "-m", "scalecat", *shlex.split(arguments)], check=True)


def label_on_the_page(truth: dict[str, str]) -> None:
    arguments = f"queries.csv {NAMES} --labels labels.csv"
    print(f"\n$ scalecat label {arguments}", flush=True)
    with Server(*shlex.split(arguments)) as page:
        for _ in range(ANSWERS // BATCH):
            page.settled()
            for document in page.get("queue", n=BATCH)["documents"]:
                page.post("label", id=document["id"], labels=[truth[document["id"]]])


def fill_in(path: str, truth: dict[str, str]) -> None:
    sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
    sheet["label"] = sheet["id"].map(truth)
    sheet.to_csv(path, index=False)


def compare(path: str, truth: dict[str, str]) -> None:
    """What a user cannot see: the predictions beside the corpus's labels for the whole pile."""
    predicted = pd.read_csv(path, dtype=str).set_index("id")["label"]
    true = pd.Series(truth)[predicted.index]
    counts = {"true": true, "predicted": predicted, "both": true[true == predicted]}
    print(f"\n{path} beside the corpus's labels: {(true == predicted).mean():.1%} are right")
    print(pd.DataFrame({name: labels.value_counts() for name, labels in counts.items()}), flush=True)


def main() -> None:
    truth = write_inputs()
    scalecat(f"train queries.csv {NAMES} -o topics")
    scalecat("predict topics queries.csv -o first.csv")
    compare("first.csv", truth)

    label_on_the_page(truth)
    scalecat(f"train queries.csv labels.csv {NAMES} -o topics")

    scalecat("suggest topics queries.csv --audit -n 500 -o audit.csv")
    fill_in("audit.csv", truth)
    scalecat("evaluate topics queries.csv --audit audit.csv --report report.html")
    scalecat("count topics queries.csv --audit audit.csv")

    scalecat("predict topics queries.csv -o predictions.csv")
    print(*Path("predictions.csv").read_text("utf-8-sig").splitlines()[:3], sep="\n")
    compare("predictions.csv", truth)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a new folder for the example's files")
    folder = parser.parse_args().folder
    if folder.exists():
        parser.error(f"{folder} exists. Name a new folder.")
    corpora.banking()  # read it before leaving the folder that a relative SCALECAT_DATA starts from
    folder.mkdir(parents=True)
    os.chdir(folder)
    main()
