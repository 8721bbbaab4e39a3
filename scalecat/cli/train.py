from argparse import Namespace
from typing import Any

from scalecat.categorizer import Categorizer
from scalecat.cli.info import describe_model
from scalecat.cli.session import list_sources, session
from scalecat.sources.ingest import read_sources
from scalecat.store.versions import check_writable
from scalecat.text.tokenizer import load_stop_words

describe = describe_model


def run(args: Namespace) -> dict[str, Any]:
    check_writable(args.output, "model")
    load_stop_words(args.stop_words)
    sources = list_sources(args)
    settings = Categorizer().get_params().keys() & vars(args).keys() - {"work_dir"}
    model = Categorizer(**{name: getattr(args, name) for name in settings})
    with session(args) as work:
        model.fit(read_sources(sources, work)).save(args.output)
    return {"model": args.output, **model.summary_}
