"""HTML from the templates beside this module. In it, users' text stays text."""

import base64
import hashlib
import re
from collections.abc import Iterable

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from scalecat.errors import printable
from scalecat.report.tables import Part, percent, rounds_table

_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _visible(value: object) -> object:
    """Control characters are spelt out, since they are invisible or turn the text around."""
    if isinstance(value, Markup):
        return value
    return _CONTROL.sub(lambda match: printable(match[0]), str(value))


def _class_name(name: str) -> Markup:
    """In full. A long name wraps, since two that were shortened could look the same."""
    html = name if isinstance(name, Markup) else re.sub(r"(?<=[_./])", "<wbr>", escape(_visible(name)))
    return Markup(f'<span class="name">{html}</span>')


def _digest(script: str) -> Markup:
    return Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode())


_TEMPLATES = Environment(
    loader=PackageLoader(__package__), autoescape=True, finalize=_visible, undefined=StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters.update(name=_class_name, digest=_digest, percent=percent, commas="{:,.0f}".format)
_TEMPLATES.globals.update(zip=zip, rounds_table=rounds_table)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)


def for_notebook(parts: Iterable[Part]) -> str:
    return render("notebook.html", parts=parts)
