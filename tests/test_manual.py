"""The manual's `sh` and `python` examples, and the notebooks, run as they are printed."""

import re
import shlex
from pathlib import Path

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = {page.name: re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL) for page in PAGES}


@pytest.mark.parametrize("page", [name for name, examples in EXAMPLES.items() if examples])
@pytest.mark.filterwarnings("ignore::scalecat.ScalecatWarning")
def test_examples(cli, files, topics, page):
    table = pd.DataFrame({"text": topics.texts, "label": topics.draw(12, seed=0)})
    table.to_csv("documents.csv", index=False)
    table.rename(columns={"text": "Message", "label": "Topic"}).to_excel("tickets.xlsx", index=False)
    for language, code in EXAMPLES[page]:
        if language == "python":
            exec(code, {})
        for line in code.splitlines() if language == "sh" else ():
            program, *words = shlex.split(line, comments=True)
            assert program == "scalecat" and (done := cli(*words)).status == 0, (line, done.err)


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["quick-start", "features", "cluster", "papers"])
def test_notebooks(name, request, monkeypatch, folder):
    if name == "papers":
        monkeypatch.setenv("SCALECAT_DATA", str(request.getfixturevalue("shared").DATA))
    monkeypatch.setenv("SCALECAT_SMALL", "1")
    book = NotebookClient(nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", 4), timeout=600).execute()
    assert any(cell.get("outputs") for cell in book.cells)
