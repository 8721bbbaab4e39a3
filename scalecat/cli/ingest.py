from argparse import Namespace
from typing import Any

from scalecat.cli.info import describe_corpus
from scalecat.cli.session import list_sources, session
from scalecat.sources.ingest import ingest
from scalecat.store.versions import check_writable

describe = describe_corpus


def run(args: Namespace) -> dict[str, Any]:
    check_writable(args.output, "corpus")
    sources = list_sources(args)
    with session(args, sources):
        return {"corpus": args.output, **ingest(sources, args.output).summary()}
