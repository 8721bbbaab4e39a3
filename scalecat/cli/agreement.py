"""What the terminal says of sources that label the same documents."""

from collections.abc import Iterator

from scalecat.cli.console import Result, table

MOST_PAIRS, MOST_LISTED = 6, 10


def describe_agreement(summary: Result) -> Iterator[str]:
    """Nothing where no two sources overlap, or the summary comes from an earlier release."""
    pairs = summary.get("agreement", [])
    for pair in pairs[:MOST_PAIRS]:
        (first, second), differ = pair["sources"], pair["disagreements"]
        kappa = "" if pair["kappa"] is None else f" (Cohen's kappa {pair['kappa']:.2f})"
        yield (
            f"{first} and {second} both label {pair['documents']:,} documents, "
            f"and agree on {pair['documents'] - len(differ):,}, or {pair['agreement']:.1%}{kappa}."
        )
        if differ:
            yield from table(["id", first, second], [[row["id"], *row["labels"]] for row in differ[:MOST_LISTED]])
        if len(differ) > MOST_LISTED:
            yield f"--json lists all {len(differ):,} disagreements."
    if len(pairs) > MOST_PAIRS:
        yield f"--json lists all {len(pairs):,} pairs of sources."
