"""Store sources as a corpus."""

from scalecat.api.inputs import Inputs
from scalecat.api.running import Running
from scalecat.api.session import Session
from scalecat.labels.reading import store_corpus
from scalecat.store.declared import Summary
from scalecat.store.versions import check_writable


def ingest(inputs: Inputs, output: str, running: Running) -> Summary:
    session = Session("ingest", running, inputs, output)
    # A corpus can be extended in place: all of it is copied into the new one, unless its labels are ignored.
    at_risk = [source for source in session.sources if source.stored is None or not source.use_labels]
    check_writable(output, "corpus", session.input_paths(at_risk))
    with session.open():
        return {"corpus": output, **store_corpus(session.sources, output).summary()}
