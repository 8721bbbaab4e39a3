"""Write reference.md from the docstrings: `python docs/make_reference.py`."""

import inspect
import re
from pathlib import Path

import scalecat

PAGE = Path(__file__).with_name("reference.md")
INTRODUCTION = """# Python reference

`python docs/make_reference.py` makes this page from the docstrings. [From Python](python.md) is the guide.
`help()` adds examples, and describes the arguments and attributes of the other estimators.
"""
RESULTS = ["Counts", "Evaluation", "Themes"]
FIRST = ["Categorizer", *RESULTS]
# These serve other parts of scalecat, and are no part of its interface.
INTERNAL = {"Encoder", "Trimmer", "default_settings", "known_classes", "stored_state", "warn_if_unfamiliar"}
# The signature shows these types by its defaults.
SHOWN_BY_DEFAULT = {"int", "float", "bool", "str"}


def call(name: str, function: object) -> str:
    """The signature without its annotations, since the docstrings give the types in words."""
    parameters = inspect.signature(function).parameters.values()
    plain = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    return f"`{name}{inspect.Signature(plain)}`"


def markdown(docstring: str) -> str:
    """A NumPy docstring's sections become bold titles over lists. The guide has the examples."""
    text, *sections = re.split(r"^(\w+)\n-{3,}\n", inspect.cleandoc(docstring), flags=re.MULTILINE)
    parts = [text.strip()]
    for title, body in zip(sections[::2], sections[1::2]):
        if title == "Examples":
            continue
        items, bare_names = [], []
        for entry in re.split(r"\n(?=\S)", body.strip()):
            head, *description = entry.split("\n")
            name, _, kind = head.partition(" : ")
            kind = kind.removesuffix(", optional")
            shows_kind = title == "Parameters" and kind and kind not in SHOWN_BY_DEFAULT
            item = f"- `{name}` ({kind})" if shows_kind else f"- `{name}`"
            if description:
                items.append(f"{item}: {' '.join(map(str.strip, description))}")
            elif shows_kind:
                items.append(item)
            elif title == "Attributes":
                bare_names.append(name)
        if bare_names:
            items.append(f"- `{', '.join(bare_names)}`")
        if items:
            parts += [f"**{title}**", "\n".join(items)]
    return "\n\n".join(parts)


def describe(kind: type) -> list[str]:
    """The parts of a `Categorizer` get their signature and one sentence."""
    name = kind.__name__
    is_constructed = name not in RESULTS and not issubclass(kind, Exception)
    parts = [f"## {name}", call(name, kind)] if is_constructed else [f"## {name}"]
    if name not in FIRST:
        return [*parts, kind.__doc__.split("\n")[0]]
    parts.append(markdown(kind.__doc__))
    for method_name, method in inspect.getmembers(kind, inspect.isroutine):
        is_ours = (getattr(method, "__module__", None) or "").startswith("scalecat")
        if is_ours and method.__doc__ and not method_name.startswith("_") and method_name not in INTERNAL:
            parts += [f"### {name}.{method_name}", call(method_name, method), markdown(method.__doc__)]
    return parts


def reference() -> str:
    parts = [INTRODUCTION.strip()]
    for name in [*FIRST, *sorted(set(scalecat.__all__) - INTERNAL - set(FIRST))]:
        parts += describe(getattr(scalecat, name))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference())
