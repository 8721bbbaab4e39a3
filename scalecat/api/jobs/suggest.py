"""Write a sheet of documents to label next, or a random one for an audit."""

from scalecat.api.categorizer import Categorizer
from scalecat.api.counting import AUDIT_SIZE
from scalecat.api.inputs import Inputs
from scalecat.api.running import Running
from scalecat.api.session import Session
from scalecat.errors import warn
from scalecat.labels.reading import read_pile
from scalecat.outputs.tables import check_output, table_kind, write_tables
from scalecat.scored.needle import class_code
from scalecat.sources.spreadsheet import AUDIT_SHEET, SHEET
from scalecat.store.declared import Summary

SUGGESTED = 20


def draw_audit(
    model_path: str,
    inputs: Inputs,
    output: str,
    running: Running,
    n: int = AUDIT_SIZE,
    seed: int = 0,
    as_json: bool = False,
) -> Summary:
    """With `as_json`, standard output gets JSON Lines and not CSV."""
    model = Categorizer.load(model_path)
    model.cache = running.cache
    session = Session("suggest", running, inputs, output, model_path, use_labels=False)
    check_output(output, AUDIT_SHEET, session.input_paths())
    with session.open_for(model) as work:
        sheet = model.audit(session.read_documents(work), n, seed)
        rows = write_tables(output, [sheet], as_json, table_kind(AUDIT_SHEET))
    return {"output": output, "documents": rows, "audit": True, "seed": seed, "multi_label": model.multi_label}


def suggest(
    model_path: str,
    inputs: Inputs,
    output: str,
    running: Running,
    n: int = SUGGESTED,
    for_class: str | None = None,
    as_json: bool = False,
) -> Summary:
    """With `for_class`, the sheet holds the likeliest members of that class."""
    model = Categorizer.load(model_path)
    model.cache = running.cache
    session = Session("suggest", running, inputs, output, model_path)
    check_output(output, SHEET, session.input_paths())
    if for_class is not None:
        class_code(model.classes_, for_class)  # an unknown class is refused before anything is read
    with session.open_for(model) as work:
        corpus = read_pile(session.sources, work)
        themes = model.themes(corpus) if for_class is None else []
        sheet = model.suggest(corpus, n, for_class, themes)
        rows = write_tables(output, [sheet], as_json, table_kind(SHEET))
    if rows < n:
        warn(f"Only {rows:,} unlabeled documents differ enough from one another to be worth labelling.")
    result: Summary = {"output": output, "documents": rows}
    if model.multi_label:
        result["multi_label"] = True
    if model.other is not None and for_class is None:
        result["themes"] = themes
    return result
