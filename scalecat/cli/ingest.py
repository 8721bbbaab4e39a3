from argparse import Namespace

from scalecat.cli.console import Result
from scalecat.cli.destinations import input_paths
from scalecat.cli.info import describe_corpus
from scalecat.cli.session import list_sources, session
from scalecat.labels.reading import store_corpus
from scalecat.store.versions import check_writable

describe = describe_corpus


def run(args: Namespace) -> Result:
    sources = list_sources(args)
    # A corpus can be extended in place: all of it is copied into the new one, unless its labels are ignored.
    at_risk = [source for source in sources if source.stored is None or not source.use_labels]
    check_writable(args.output, "corpus", input_paths(args, at_risk))
    with session(args, sources):
        return {"corpus": args.output, **store_corpus(sources, args.output).summary()}
