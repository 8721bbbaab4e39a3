"""HTML in which users' text stays text."""

from collections.abc import Iterable, Sequence
from html import escape

STYLE = """
body{font:15px/1.45 system-ui,sans-serif;color:#1c2430;max-width:62rem;margin:2rem auto;padding:0 1rem}
h1{font-size:1.6rem}h2{font-size:1.15rem;margin-top:2.2rem}p.note{color:#566}
table{border-collapse:collapse}th,td{padding:.25rem .7rem;border-bottom:1px solid #dde;text-align:right}
th:first-child,td:first-child,table.words td,table.words th{text-align:left;vertical-align:top}
td{overflow-wrap:anywhere;min-width:5.5rem}.beside{display:flex;flex-wrap:wrap;gap:2.5rem;align-items:start}
table.words td:first-child{min-width:10rem}.key{display:inline-block;margin-right:1rem}
svg{max-width:100%;height:auto}svg text{font:12px system-ui,sans-serif;fill:#1c2430}progress{width:12rem}
"""


class Markup(str):
    """HTML that this package made. Any other string is escaped."""


def tag(name: str, *content: object, **attributes: object) -> Markup:
    pairs = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(v))}"' for key, v in attributes.items())
    inner = "".join(part if isinstance(part, Markup) else escape(str(part)) for part in content)
    return Markup(f"<{name}{pairs}>{inner}</{name}>")


def table(header: Sequence[object], rows: Iterable[Sequence[object]], **attributes: object) -> Markup:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("table", tag("tr", *(tag("th", cell) for cell in header)), *body, **attributes)


def page(title: str, *content: Markup, refresh: bool = False) -> str:
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    head = (
        '<meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        + '<meta http-equiv="refresh" content="1">'
        * refresh
    )
    body = tag("body", tag("h1", title), *content)
    return f'<!doctype html><html lang="en"><head>{head}{tag("title", title)}<style>{STYLE}</style></head>{body}</html>'
