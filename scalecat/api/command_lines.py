"""Commands for a person to paste, which repeat the flags of the present run."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from scalecat.api.inputs import Inputs
from scalecat.api.running import Running
from scalecat.errors import without_tokens
from scalecat.report.counts import Counts, settling_audit
from scalecat.scored.groups import GroupBy
from scalecat.text.shell import flag_words, shell_words


def flags_of(settings: Mapping[str, object]) -> list[str]:
    words = []
    for name, value in settings.items():
        flag = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            pairs = [f"{key}={item}" for key, item in value.items()]
            value = pairs if name == "rename" else ",".join(pairs)
        if value is True:
            words.append(flag)
        elif value is not None and value is not False:
            for item in map(str, value if isinstance(value, list | tuple) else [value]):
                words += flag_words(flag, item)
    return words


def command_line(first: Sequence[str], inputs: Inputs, last: Sequence[str], running: Running | None = None) -> str:
    """`first` comes before the sources, and `last` after them. Standard input is gone, so SOURCE stands for it."""
    reading = {name: value for name, value in asdict(inputs).items() if name != "sources"}
    sources = ["SOURCE" if path.endswith("/stdin") else path for path in inputs.sources]
    words = [*first, *sources, *last, *flags_of(reading), *flags_of(asdict(running or Running()))]
    return shell_words(["scalecat", *map(without_tokens, words)])


def group_flags(group_by: GroupBy) -> list[str]:
    words = flags_of({"by": group_by.columns, "period": group_by.period, "date_format": group_by.date_format})
    return [*words, "--compare", *group_by.compare] if group_by.compare else words


def audit_command(model: Sequence[str], inputs: Inputs, aim: Sequence[str], size: object, name: str) -> str:
    """`model` is its path, or the flag that stands in for it."""
    flags = ["--audit", *aim, "-n", str(size), "-o", f"{name}-{size}.csv"]
    return command_line(["suggest", *model], inputs, flags)


def with_audit_command(counted: Counts, model: Sequence[str], inputs: Inputs) -> Counts:
    """The counts, with the `audit_command` that draws their `settling_audit`, if they have one."""
    arguments = settling_audit(counted)
    if arguments is None:
        return counted
    group_by = GroupBy.of(counted.by, counted.period, counted.date_format, counted.compared)
    aim = [*group_flags(group_by), *flags_of({"for": arguments.get("for_class")})]
    return Counts(**counted | {"audit_command": audit_command(model, inputs, aim, arguments["n"], "aimed")})
