"""HTML in which users' text stays text."""

import base64
import hashlib
import re
from collections.abc import Iterable, Sequence
from html import escape

from scalecat.errors import printable
from scalecat.report.tables import Part, Table

LONG_TABLE = 30  # rows
STYLE = """
body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;max-width:62rem;margin:2rem auto;padding:0 1rem}
h1{font-size:1.6rem}h2{font-size:1.15rem;margin-top:2.2rem}p{overflow-wrap:anywhere}p.note{color:#566}
p.warning{background:#fff4e0;border-left:4px solid #c2410c;padding:.4rem .7rem}
.scroll{overflow:auto;max-width:100%}
@media screen{.scroll.long{max-height:80vh}.keys{max-height:16rem}.long,.keys{border:1px solid #bbc;padding:0 .4rem}}
.long th{position:sticky;top:0;background:#fff}
table{border-collapse:collapse}th,td{padding:.25rem .7rem;border-bottom:1px solid #dde;text-align:right}
th:first-child,td:first-child,table.words td,table.words th{text-align:left;vertical-align:top}
td{overflow-wrap:anywhere;min-width:4.5rem}td ul{margin:0;padding-left:1rem}
table.words td:last-child{min-width:18rem}table.confusions td:first-child{min-width:0;white-space:nowrap}
.name{white-space:pre-wrap;overflow-wrap:anywhere}td .name{display:block;width:max-content;max-width:min(24rem,34vw)}
.words td .name{max-width:min(14rem,34vw)}.themes td:nth-child(2){min-width:12rem}
.beside{display:flex;flex-wrap:wrap;gap:1rem 2rem;align-items:start}progress{width:12rem}
svg{max-width:100%;height:auto}.scroll svg{max-width:none}svg text{font:12px system-ui,sans-serif;fill:#1c2430}
.matrix{font-size:12px;line-height:1.2}.matrix th{font-weight:400;background:#fff}
.matrix td,.matrix th{padding:4px;border:1px solid #eef}.matrix td{min-width:1rem;text-align:center;white-space:nowrap}
.matrix th[scope=row]{position:sticky;left:0;text-align:right;vertical-align:middle}
.matrix th[scope=row] .name{display:block;width:max-content;max-width:min(15rem,36vw);margin-left:auto}
.matrix th[scope=col]{vertical-align:bottom;text-align:center}
.matrix th[scope=col] .name{display:inline-block;writing-mode:vertical-rl;rotate:180deg;height:max-content;
max-height:15rem;text-align:left}
.keys{display:grid;grid-template-columns:repeat(auto-fill,minmax(17rem,1fr));gap:.1rem 1rem}
.keys label{display:flex;gap:.35rem;align-items:baseline;cursor:pointer}.keys input{flex:none}
.map g{opacity:.8}.map:has(.key :checked) g{opacity:.12}
figure{margin:0;width:19.25rem;max-width:100%}figcaption{font-weight:600}li{overflow-wrap:anywhere}
details{margin-top:1rem}summary{cursor:pointer;color:#2563a8}.legend{gap:0 1rem}.sideways{display:none}
.shares{width:100%;max-width:44rem}.shares td{min-width:0;white-space:nowrap;vertical-align:top}
.shares td:first-child{width:100%}.shares td .name{width:auto;max-width:none}.shares th{white-space:nowrap}
.shares th:first-child{white-space:normal;overflow-wrap:anywhere}svg.bar{display:block;width:100%;height:16px}
figure .shares{font-size:13px}figure .shares :is(th,td){padding:.15rem .3rem}
h2.part{font-size:1.4rem;border-top:2px solid #1c2430;padding-top:1.2rem;margin-top:3rem}
@media(max-width:40rem){th,td{padding:.25rem .4rem}.map circle{r:7px}.shares{font-size:13px}.sideways{display:block}
figure{width:100%}[data-stacks],[data-stacks] tbody{display:block}[data-stacks] tr:first-child{display:none}
[data-stacks] tr:not(:first-child){display:flex;flex-wrap:wrap;gap:0 .9rem;padding:.4rem 0;border-bottom:1px solid #dde}
:root table[data-stacks] tr td{padding:0;border:0;min-width:0;text-align:left}[data-stacks] td:empty{display:none}
[data-stacks] td:first-child{width:100%;font-weight:600}[data-stacks] td:has(ul){width:100%}
[data-stacks] td:not(:has(ul),:first-child:has(.name))::before{content:attr(data-name) " ";color:#566;font-weight:400}
:root [data-stacks] td .name{display:inline}}
"""


_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def _escaped(text: object) -> str:
    """Control characters are spelt out, since they are invisible or turn the text around."""
    return escape(_CONTROL.sub(lambda match: printable(match[0]), str(text)))


class Markup(str):
    """HTML that this package made. Any other string is escaped."""


def tag(name: str, *content: object, **attributes: object) -> Markup:
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{_escaped(v)}"' for key, v in attributes.items())
    inner = "".join(part if isinstance(part, Markup) else _escaped(part) for part in content)
    if name == "input":  # it has no end tag
        return Markup(f"<{name}{pairs}>")
    return Markup(f"<{name}{pairs}>{inner}</{name}>")


def class_name(name: str) -> Markup:
    """In full. A long name wraps, since two that were shortened could look the same."""
    html = name if isinstance(name, Markup) else re.sub(r"(?<=[_./])", "<wbr>", _escaped(name))  # where it may wrap
    return tag("span", Markup(html), class_="name")


def scrolling(content: Markup, long: bool = False) -> Markup:
    """A box that scrolls sideways if its content is wider than the page. A `long` one scrolls down too."""
    return tag("div", content, class_="scroll long" if long else "scroll", tabindex=0)


def table(
    header: Sequence[object], rows: Iterable[Sequence[object]], stacks: bool = True, **attributes: object
) -> Markup:
    """On a phone, a table that `stacks` shows each row as a block, with the column's name beside each figure."""
    if stacks and (len(header) > 3 or "class_" in attributes):
        attributes["data_stacks"] = ""
    body = [tag("tr", *(tag("td", cell, data_name=name) for name, cell in zip(header, row))) for row in rows]
    whole = tag("table", tag("tr", *(tag("th", cell) for cell in header)), *body, **attributes)
    return scrolling(whole, long=len(body) > LONG_TABLE)


def class_table(header: Sequence[object], rows: Iterable[Sequence[str]]) -> Markup:
    """A table whose first column holds names of classes."""
    return table(header, ([class_name(name), *cells] for name, *cells in rows))


def note(*content: object) -> Markup:
    return tag("p", *content, class_="note")


def bullets(items: Iterable[object]) -> Markup:
    return tag("ul", *(tag("li", item) for item in items))


def section(title: str, explanation: str, *content: Markup) -> Markup:
    return tag("section", tag("h2", title), note(explanation), *content)


def laid_out(parts: Iterable[Part]) -> list[Markup]:
    return [table(*part, stacks=False) if isinstance(part, Table) else tag("p", part) for part in parts if part]


def for_notebook(parts: Iterable[Part]) -> str:
    """Jupyter would typeset what lies between two dollar signs, but for these classes."""
    return tag("div", *laid_out(parts), class_="tex2jax_ignore mathjax_ignore")


def page(title: str, *content: Markup, script: str = "") -> str:
    """No script but `script` may run, and it may talk only to the page's own server."""
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    if script:
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        policy += f"; script-src 'sha256-{digest}'; connect-src 'self'"
        content = (*content, tag("script", Markup(script)))
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
    )
    body = tag("body", tag("h1", title), *content)
    return f'<!doctype html><html lang="en"><head>{head}{tag("title", title)}<style>{STYLE}</style></head>{body}</html>'
