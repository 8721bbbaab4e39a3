from argparse import Namespace
from collections.abc import Iterator

from scalecat.cli.console import Result, printable, table
from scalecat.report.rounds import percent, rounds_table
from scalecat.store.health import check_present
from scalecat.store.versions import open_root


def run(args: Namespace) -> Result:
    root = open_root(args.path)
    check_present(args.path)
    if args.clusters:
        from scalecat.categorizer import Categorizer

        root["summary"]["clusters"] = Categorizer.load(args.path).term_clusters()
    return {
        "kind": root["kind"],
        "format_version": root["format_version"],
        root["kind"]: args.path,
        **root["summary"],
    }


def describe(result: Result) -> Iterator[str]:
    yield from describe_corpus(result) if result["kind"] == "corpus" else describe_model(result)
    for number, terms in enumerate(result.get("clusters", ()), 1):
        yield f"\nCluster {number}, {len(terms):,} terms: {printable(', '.join(terms))}"
    yield f"\nFormat version {result['format_version']}"


def _corrections(result: Result) -> Iterator[str]:
    if count := result.get("corrected"):  # stores of 0.1.0 lack it
        yield f"A later source corrected {count:,} {'label' if count == 1 else 'labels'}"


def _embeddings(result: Result) -> Iterator[str]:
    if not (choice := result.get("embeddings")):
        return
    if not choice["used"]:
        yield printable(f"Encoder: {choice['model']} was not used, because {choice['reason']}")
        return
    yield printable(f"Encoder: {choice['model']} read {choice['documents']:,} documents, because {choice['reason']}")
    share = choice["share_encoded"]
    yield f"  When predicting, it reads the documents that words leave in doubt: about {share:.1%} of such a pile"


def describe_corpus(result: Result) -> Iterator[str]:
    yield (
        f"Corpus {result['corpus']}: {result['documents']:,} documents, {result['labelled']:,} labelled, "
        f"{result['empty']:,} empty; skipped: {result['skipped_files']:,} files, "
        f"{result['skipped_records']:,} bad records"
    )
    if result.get("multi_label"):
        yield "Multi-label: a document has any number of labels, and counts for each"
    if result["replaced"]:
        yield f"{result['replaced']:,} unlabeled documents were replaced by their labelled copies"
    yield from _corrections(result)
    if result["classes"]:
        yield ""
        yield from table(["class", "documents"], [[name, f"{n:,}"] for name, n in result["classes"].items()])


def describe_model(result: Result) -> Iterator[str]:
    yield (
        f"Model {result['model']}: {result['method']}, {len(result['classes'])} classes, "
        f"{result['labelled']:,} labelled documents and a pool of {result['pool']:,}"
    )
    if result.get("multi_label"):
        yield f"Multi-label: no label applies to {result['no_label_applies']:,} of the labelled documents"
    yield from _corrections(result)
    features = f"Features: {result['vocabulary']['terms']:,} terms"
    if reduction := result["reduction"]:
        features += f", reduced to {reduction['dims']:,} by {reduction['method']}"
        shown = [f"{key}: {value}" for key, value in reduction.items() if key not in ("method", "dims", "documents")]
        features += f" ({', '.join(shown)})" if shown else ""
    yield features
    yield from _embeddings(result)
    if result.get("rounds"):
        yield ""
        yield from table(*rounds_table(result["rounds"]))
        yield f"Stopped because {printable(result['stopped'])}."
    if shares := result.get("class_shares"):
        yield ""
        rows = [[name, f"{result['classes'][name]:,}", percent(share)] for name, share in shares.items()]
        yield from table(["class", "labelled", "share of the pool"], rows)
    if suspects := result.get("mislabelled"):
        yield "\nThese look mislabelled:"
        for s in suspects:
            verdict = f"{s['id']} is labelled {s['label']} and looks like {s['suggested']} ({s['confidence']:.0%})"
            if "text" in s:
                verdict += f": {s['text']}"
            yield printable(f"  {verdict}")
    if estimate := result.get("accuracy_estimate"):
        low, high = map(percent, (estimate["low"], estimate["high"]))
        yield f"\nEstimated accuracy {percent(estimate['accuracy'])} (90% interval {low} to {high})"
