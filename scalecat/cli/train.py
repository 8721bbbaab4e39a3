from argparse import Namespace
from collections.abc import Iterator

from scalecat.api.categorizer import Categorizer
from scalecat.cli.console import Result
from scalecat.cli.destinations import input_paths
from scalecat.cli.model_summary import describe_model, next_commands
from scalecat.cli.session import list_sources, session
from scalecat.errors import without_tokens
from scalecat.labels.reading import read_for_training
from scalecat.linalg.eigen import block_width
from scalecat.reduce.pca import task_bytes
from scalecat.runtime.memory import PHRASE_COUNTS, SCORING
from scalecat.sources.corpus import Corpus
from scalecat.store.versions import check_writable
from scalecat.text.tfidf import Tfidf
from scalecat.text.tokenizer import load_stop_words


def describe(result: Result) -> Iterator[str]:
    yield from describe_model(result, result["verbose"])
    yield ""
    yield from next_commands(result["model"], result["pile"])


def _pile(args: Namespace, corpus: Corpus) -> list[str]:
    """The words that name the pool in a later command. A URL may hold a token, and standard input is gone."""
    # A file of labels usually repeats documents of the pile, and `predict` and `count` would take those twice.
    with_pool = [path for path, part in zip(args.sources, corpus.by_source()) if part.classes.total() < len(part)]
    paths = [
        "SOURCE" if "?" in path or without_tokens(path) != path or path.endswith("/stdin") else path
        for path in args.unlabeled or with_pool or args.sources
    ]
    flags = [word for column in args.text_column for word in ("--text-column", column)]
    for name in ("id_column", "format", "encoding"):
        if value := getattr(args, name):
            flags += [f"--{name.replace('_', '-')}", value]
    return [*paths, *flags]


def settings_of(args: Namespace) -> Categorizer:
    settings = [name for name in Categorizer().get_params() if name in args and name != "work_dir"]
    return Categorizer(**{name: getattr(args, name) for name in settings})


def run(args: Namespace) -> Result:
    load_stop_words(args.stop_words)
    sources = list_sources(args)
    check_writable(args.output, "model", input_paths(args, sources))
    model = settings_of(args)
    size = sum(source.size for source in sources)
    terms = min(Tfidf().max_terms or 0, size // 20)
    reduces = (args.reduce or args.method) not in ("linear", "df", "none")
    per_task = task_bytes(terms, block_width(min(args.dims, 1000))) if reduces else 0
    if args.ngrams > 1:
        per_task = max(per_task, min(PHRASE_COUNTS, 10 * size))
    with session(args, sources, per_task=per_task, per_worker=0 if reduces else SCORING) as work:
        corpus = read_for_training(sources, work)
        model.fit(corpus).save(args.output)
        for suspect in model.summary_.get("mislabelled", ()):  # after saving: a model keeps no text
            suspect["text"] = " ".join(corpus.text_at(suspect["row"])[:500].split())[:70]
    return {"model": args.output, **model.summary_, "pile": _pile(args, corpus), "verbose": args.verbose}
