"""Count the documents of each class."""

from collections.abc import Sequence

from scalecat.api.inputs import Inputs
from scalecat.api.measuring import counting
from scalecat.api.predicting import check_familiar
from scalecat.api.running import Running
from scalecat.api.session import Session, model_for
from scalecat.report.count_table import check_counts_output, write_counts
from scalecat.scored.groups import By, check_grouping, columns_of
from scalecat.store.declared import Summary


def count(
    model_path: str,
    inputs: Inputs,
    running: Running,
    audits: Sequence[str] = (),
    by: By = None,
    period: str | None = None,
    date_format: str | None = None,
    level: int | None = None,
    compare: Sequence[str] | None = None,
    output: str | None = None,
    as_json: bool = False,
) -> Summary:
    """`audits` are filled sheets, which correct the counts and give them intervals. `output` gets the table."""
    check_grouping(by, period, date_format, compare)
    model = model_for(model_path, running)
    session = Session(
        "count",
        running,
        inputs,
        model=model_path,
        trained=model,
        use_labels=False,
        also_reads=audits,
        also_writes=[output],
        columns=columns_of(by),
    )
    if output:
        check_counts_output(output, session.input_paths())
    with session.open_for(model) as work:
        corpus = session.read_documents(work)
        check_familiar(model, corpus)
        counted = counting(
            model, corpus, session.sources, work, audits, by, period, date_format, level, compare
        ).result()
    if not output:
        return counted
    documents = [source.path for source in session.sources]
    write_counts(output, counted, {"Model": [model_path], "Documents": documents, "Audit": audits}, as_json)
    return counted | {"output": output}
