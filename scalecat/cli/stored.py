"""The command `info`, and what is said of a stored corpus or model. It is quick, since it imports no learner."""

from argparse import Namespace
from collections.abc import Iterator

from scalecat.cli.console import Result
from scalecat.labels.no_answer import NO_ANSWER
from scalecat.report.tables import percent, rounds_table, table
from scalecat.runtime.progress import duration
from scalecat.store.versions import check_present, open_root

MOST_PAIRS, MOST_LISTED = 6, 10
MOST_CLASSES = 25  # that are listed without --verbose


def _corrections(result: Result) -> Iterator[str]:
    """Nothing where no two sources overlap, or the summary comes from an earlier release."""
    if count := result.get("corrected"):
        yield f"A later source corrected {count:,} {'label' if count == 1 else 'labels'}"
    pairs = result.get("agreement", [])
    for pair in pairs[:MOST_PAIRS]:
        (first, second), differ = pair["sources"], pair["disagreements"]
        kappa = "" if pair["kappa"] is None else f" (Cohen's kappa {pair['kappa']:.2f})"
        yield (
            f"{first} and {second} both label {pair['documents']:,} documents, "
            f"and agree on {pair['documents'] - len(differ):,}, or {pair['agreement']:.1%}{kappa}."
        )
        if not differ or differ[0]["id"] is None:  # A saved model has no ids.
            continue
        yield from table(["id", first, second], [[row["id"], *row["labels"]] for row in differ[:MOST_LISTED]])
        if len(differ) > MOST_LISTED:
            yield f"--json lists all {len(differ):,} disagreements."
    if len(pairs) > MOST_PAIRS:
        yield f"--json lists all {len(pairs):,} pairs of sources."


def _classes(result: Result, verbose: bool) -> Iterator[str]:
    labelled, shares = result["classes"], result.get("class_shares")
    names = sorted(labelled, key=lambda name: -(shares or labelled)[name])
    shown = names if verbose or len(names) <= MOST_CLASSES + 1 else names[:MOST_CLASSES]
    if shares and result["pool"]:
        rows = [[name, f"{labelled[name]:,}", _roughly(shares[name])] for name in shown]
        if share := result.get("no_answer_share"):
            rows.append([NO_ANSWER, "", _roughly(share)])
        yield from table(["class", "labelled", "rough share of the pool"], rows)
    else:
        yield from table(["class", "labelled"], [[name, f"{labelled[name]:,}"] for name in shown])
    if len(shown) < len(names):
        yield f"and {len(names) - len(shown):,} smaller classes, which --verbose lists"


def _roughly(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else percent(share) if share >= 0.001 else "under 0.1%"


def _trust(result: Result) -> Iterator[str]:
    if estimate := result.get("accuracy_estimate"):
        accuracy, low, high = (percent(estimate[key]) for key in ("accuracy", "low", "high"))
        yield f"Estimated accuracy {accuracy} (90% interval {low} to {high}), if the labels are typical of the pool."
        if "largest_class" in estimate:
            yield (
                f"Always guessing the largest class would score about {estimate['largest_class']:.0%}, "
                f"and learning from the labels only {estimate['labels_only']:.0%}."
            )
    else:
        reason = result.get("no_estimate_because") or "this kind of model makes none"
        yield f"There is no estimate of the accuracy, because {reason}. An audit measures it."
    if suspects := result.get("mislabelled"):
        yield "\nThese look mislabelled:"
        for suspect in suspects:
            document = suspect["id"] or f"Document {suspect['row'] + 1:,}"  # A saved model has no ids.
            verdict = f"{document} is labelled {suspect['label']} and looks like {suspect['suggested']}"
            yield f"  {verdict}: {suspect['text']}" if "text" in suspect else f"  {verdict}"


def _passed_over(result: Result) -> Iterator[str]:
    if count := result.get("found"):
        yield f"The whole corpus was searched for the classes, and the {count:,} likeliest documents were looked into."
    if (used := result.get("used")) and used < result["documents"] - result["repeats"]:
        yield f"It learnt from {used:,} of the documents, since more seldom add anything. --effort best takes them all."
    if result["vocabulary"].get("quotations") == "passed over":  # older summaries lack the key
        yield "Quoted replies are passed over, because the labelled documents are told apart better without them."
    if count := result["vocabulary"].get("boilerplate"):
        sentences = "1 sentence" if count == 1 else f"{count:,} sentences"
        yield f"Boilerplate is passed over: {sentences} that many documents share, whatever their class."


def _encoders(result: Result) -> Iterator[str]:
    if not (choice := result.get("embeddings")):
        return
    for encoder in choice.get("encoders") or [choice]:  # older models tried only one
        verdict = "is used" if encoder["used"] else "was not used"
        yield f"Encoder: {encoder['model']} {verdict}, because {encoder['reason']}."
    effort = result.get("effort", "normal")
    if choice["used"]:
        if effort == "fast":
            yield "With --effort fast, `predict` will use the words alone."
        elif effort == "best" or choice["share_encoded"] >= 0.995:
            yield "`predict` will encode every document."
        else:
            share = _roughly(choice["share_encoded"])
            yield f"`predict` will encode only where the words are not enough: {share} of documents like these."
    if effort == "best" or not (best := choice.get("best")):
        return
    measure = "F1" if result.get("multi_label") else "accuracy"
    gain = f"--effort best would add about {100 * best['gain']:.1f} points of {measure}"
    if best["gain"] < 0.001:
        yield "--effort best is not expected to gain anything."
    elif speed := result.get("tokens_per_second"):  # only the run that measured it knows it
        yield f"{gain}, and take {duration(best['tokens'] / speed)} on this corpus."
    else:
        yield f"{gain}."


def _workings(result: Result) -> Iterator[str]:
    features = f"Features: {result['vocabulary']['terms']:,} terms"
    if reduction := result["reduction"]:
        features += f", reduced to {reduction['dims']:,} by {reduction['method']}"
        shown = [f"{key}: {value}" for key, value in reduction.items() if key not in ("method", "dims", "documents")]
        features += f" ({', '.join(shown)})" if shown else ""
    yield features
    if result.get("rounds"):
        yield ""
        yield from table(*rounds_table(result["rounds"]))
        yield f"Stopped because {result['stopped']}."


def describe_model(result: Result, verbose: bool = True) -> Iterator[str]:
    yield (
        f"Model {result['model']}: {result['method']}, {len(result['classes'])} classes, "
        f"{result['labelled']:,} labelled documents and a pool of {result['pool']:,}"
    )
    if result.get("multi_label"):
        yield f"Multi-label: no label applies to {result['no_label_applies']:,} of the labelled documents"
    if parents := result.get("parent_labels"):
        yield f"{sum(parents.values()):,} of the labelled documents have only a parent as their label"
    for source in result.get("weak_labels", []):
        yield f"Weak labels: {source['documents']:,} from {source['name']}"
    yield from _corrections(result)
    parts = _classes(result, verbose), _trust(result), _passed_over(result), _encoders(result)
    for part in (*parts, _workings(result) if verbose else ()):
        if lines := list(part):
            yield from ["", *lines]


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


def info(args: Namespace) -> Result:
    root = open_root(args.path)
    check_present(args.path)
    if args.clusters:
        from scalecat.api.categorizer import Categorizer

        root["summary"]["clusters"] = Categorizer.load(args.path).term_clusters()
    return {"kind": root["kind"], "format_version": root["format_version"], root["kind"]: args.path, **root["summary"]}


def describe_info(result: Result) -> Iterator[str]:
    yield from describe_corpus(result) if result["kind"] == "corpus" else describe_model(result)
    for number, terms in enumerate(result.get("clusters", ()), 1):
        yield f"\nCluster {number}, {len(terms):,} terms: {', '.join(terms)}"
    yield f"\nFormat version {result['format_version']}"
