from argparse import Namespace
from collections.abc import Iterator

from scalecat.api.jobs.suggest import SUGGESTED, draw_audit, suggest
from scalecat.api.measuring import AUDIT_SIZE
from scalecat.api.session import warn_ignored
from scalecat.cli.console import Result, printable
from scalecat.cli.job_arguments import inputs_of, running_of
from scalecat.errors import ScalecatError
from scalecat.scored.themes import size_in_words
from scalecat.sources.label_sets import NO_LABEL, SEPARATOR

SHOWN_THEMES, SHOWN_EXAMPLES, LINE = 10, 2, 100


def run(args: Namespace) -> Result:
    given = args.model, inputs_of(args), args.output, running_of(args)
    if args.audit:
        if args.for_class is not None:
            raise ScalecatError("An audit is a random sample of all documents. Give --audit or --for, not both.")
        return draw_audit(*given, args.n or AUDIT_SIZE, args.seed or 0, args.after, args.json)
    warn_ignored([name for name in ("seed", "after") if getattr(args, name) not in (None, [])], "without --audit")
    return suggest(*given, args.n or SUGGESTED, args.for_class, args.json)


def describe(result: Result) -> Iterator[str]:
    if themes := result.get("themes"):
        yield "The largest themes among the documents of no class. One may be a class that you forgot."
        for theme in themes[:SHOWN_THEMES]:
            yield printable(f"  {size_in_words(theme)} documents: {', '.join(theme['terms'])}")
            for example in theme["examples"][:SHOWN_EXAMPLES]:
                yield "      " + printable(" ".join(example["text"].split())[:LINE])
        yield ""
    yield f"Wrote {result['documents']:,} documents to {result['output']}."
    if result.get("multi_label"):
        yield f"Write several labels as a{SEPARATOR}b, and {NO_LABEL} where no label applies."
    if result.get("audit"):
        yield "Fill in the `label` column from the top, skipping no row, and leave the `design` column as it is."
        yield "Then give the sheet to `count --audit`. It also serves later models, and the pile as it grows."
        return
    yield "Fill in the `label` column, then train again with this file as one more source."
