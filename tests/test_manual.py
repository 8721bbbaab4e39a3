"""The manual's `sh`, `console` and `python` examples, and the notebooks, run as they are printed."""

import re
import runpy
import shlex
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from scalecat.cli.arguments import parser
from tests.budgets import SMALL_BUDGETS, budgets

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {page.name: re.findall(r"```(sh|console|python)\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES}
NAMES = {"class0": "lost_or_stolen_card", "class1": "request_refund", "class2": "other"}


def write_inputs(topics):
    """The files that the examples name, with synthetic texts."""
    table = pd.DataFrame({"text": topics.texts, "label": topics.draw(12, seed=0)})
    table.to_csv("documents.csv", index=False)
    table.rename(columns={"text": "Message", "label": "Topic"}).to_excel("tickets.xlsx", index=False)
    ticks = pd.get_dummies(topics.labels[:60], dtype=int).set_axis(["Billing", "Shipping", "Login"], axis=1)
    table[["text"]].join(ticks).to_excel("survey.xlsx", index=False)
    table["text"].to_csv("queries.csv", index_label="id")
    queries, half = pd.read_csv("queries.csv"), len(table) // 2
    queries[:half].assign(date="2025-01-15").to_csv("january.csv", index=False)
    queries[half:].assign(date="2025-02-15").to_csv("february.csv", index=False)
    write_classes()


def write_classes():
    keywords = [" ".join(f"topic{code}x{word}" for word in range(10)) for code in (0, 1)]
    pd.DataFrame({"label": [NAMES["class0"], NAMES["class1"]], "text": keywords}).to_csv("classes.csv", index=False)


def answer(sheet, path, topics):
    """Stand in for the person who labels."""
    sheet.assign(label=[NAMES[label] for label in topics.labels[sheet["id"]]]).to_csv(path, index=False)


def run_command(line, cli, topics):
    program, *words = shlex.split(line, comments=True)
    assert program == "scalecat"
    args = parser().parse_args(words)
    if words[0] == "label":  # it would wait for a person
        answer(pd.read_csv(args.sources[0]).head(30), args.labels, topics)
        return
    if words[0] == "themes" and args.output:
        Path(args.output).unlink(missing_ok=True)  # A page that drafts its classes starts without any.
    done = cli(*words, *(["--embeddings", "none"] if words[0] in ("train", "themes") else []))
    assert done.status == 0, (line, done.err)
    if words[0] == "themes":
        write_classes()  # This stands in for the person who edits the draft.
    if words[0] == "suggest" and args.audit:
        answer(pd.read_csv(args.output), args.output, topics)


@pytest.mark.parametrize("page", [name for name, examples in EXAMPLES.items() if examples])
@pytest.mark.filterwarnings("ignore::scalecat.ScalecatWarning")
def test_examples(cli, topics, page):
    write_inputs(topics)
    answer(pd.read_csv("queries.csv").head(30), "labels.csv", topics)
    variables = {}
    for language, code in EXAMPLES[page]:
        assert "://" not in code, "an example that is run may name no host; mark it `bash`"
        if language == "python":
            exec(code, variables)
            if 'to_csv("audit.csv"' in code:
                answer(pd.read_csv("audit.csv"), "audit.csv", topics)
            continue
        for line in code.splitlines() if language == "sh" else re.findall(r"^\$ (scalecat .*)", code, re.MULTILINE):
            run_command(line, cli, topics)


def test_the_commands_that_train_proposes_take_each_document_once(cli, topics):
    write_inputs(topics)
    answer(pd.read_csv("queries.csv").head(30), "labels.csv", topics)
    said = cli("train", "queries.csv", "labels.csv", "--embeddings", "none", "-o", "model").out
    run_command(re.search(r"scalecat predict .*", said)[0], cli, topics)
    assert pd.read_csv("predictions.csv")["id"].tolist() == list(range(len(topics.texts)))


def test_the_reference_is_current():
    reference = runpy.run_path(ROOT / "docs/make_reference.py")["reference"]()
    assert "### Categorizer.classify" in reference
    assert (ROOT / "docs/reference.md").read_text() == reference, "Run `python docs/make_reference.py`."


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["quick-start", "features", "cluster", "papers"])
def test_notebooks(name, request, monkeypatch, folder):
    if name == "papers":
        monkeypatch.setenv("SCALECAT_DATA", str(request.getfixturevalue("shared").DATA))
    monkeypatch.setenv("SCALECAT_SMALL", "1")
    book = nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4)
    lower_budgets = (
        f"from scalecat.learn.sequel.constants import BUDGETS, Budget\nBUDGETS.update({budgets(**SMALL_BUDGETS)})"
    )
    book.cells.insert(0, nbformat.v4.new_code_cell(lower_budgets))
    NotebookClient(book, timeout=600).execute()
    assert any(cell.get("outputs") for cell in book.cells)
