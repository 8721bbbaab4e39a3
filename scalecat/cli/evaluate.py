from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from scalecat.categorizer import Categorizer
from scalecat.cli.console import percent, table
from scalecat.cli.session import list_sources, model_session
from scalecat.learn.labels import require_classes
from scalecat.report.metrics import evaluate
from scalecat.sources.ingest import read_sources


def run(args: Namespace) -> dict[str, Any]:
    model = Categorizer.load(args.model)
    sources = list_sources(args)
    with model_session(args, model, sources) as work:
        corpus = read_sources(sources, work, merge=False)
        if not corpus.classes:
            require_classes([])
        return evaluate(corpus.tables(["label"]), model.probabilities(corpus.texts()), list(map(str, model.classes_)))


def describe(result: dict[str, Any]) -> Iterator[str]:
    yield f"Accuracy {percent(result['accuracy'])} on {result['labelled']:,} labelled documents"
    yield f"Macro F1 {percent(result['macro_f1'])}, calibration error {result['calibration_error']:.3f}"
    yield ""
    rows = [
        [name, f"{scores['documents']:,}", *(percent(scores[key]) for key in ("precision", "recall", "f1"))]
        for name, scores in result["classes"].items()
    ]
    yield from table(["class", "documents", "precision", "recall", "F1"], rows)
