"""Charts as inline SVG. The browser sets their text, so labels in any script have their letters."""

from collections.abc import Sequence

import numpy as np

from scalecat.report.markup import Markup, tag

BLUE = "#2563a8"
WIDTH, HEIGHT, MARGIN = 380, 260, 50


def colour(index: int) -> str:
    return f"hsl({(212 + index * 137.5) % 360:.0f} 65% {(42, 58, 32)[index % 3]}%)"


def short(name: str, length: int = 24) -> str:
    return name if len(name) <= length else f"{name[: length - 1]}…"


def _svg(width: float, height: float, title: str, *marks: Markup) -> Markup:
    return tag("svg", *marks, width=width, height=height, viewBox=f"0 0 {width} {height}", role="img", aria_label=title)


def _at(x: float, y: float) -> tuple[float, float]:
    return round(MARGIN + x * WIDTH, 1), round(10 + (1 - y) * HEIGHT, 1)


def _line(points: Sequence[tuple[float, float]], stroke: str, width: float = 1) -> Markup:
    return tag(
        "polyline", points=" ".join(f"{x},{y}" for x, y in points), fill="none", stroke=stroke, stroke_width=width
    )


def curve(x: np.ndarray, y: np.ndarray, x_name: str, y_name: str, diagonal: bool = False) -> Markup:
    """Shares against shares. Without a `diagonal`, the upright axis begins just under the lowest."""
    floor = 0 if diagonal else min(np.floor(y.min() * 10 - 0.01).clip(0) / 10, 0.9)
    marks = [_line([_at(0, 0), _at(1, 1)], "#99a")] * diagonal
    for step in np.linspace(0, 1, 6):
        (left, level), (across, bottom) = _at(0, step), _at(step, 0)
        marks += [
            _line([(left, level), _at(1, step)], "#e3e6ec"),
            tag("text", f"{floor + step * (1 - floor):.0%}", x=left - 5, y=level + 4, text_anchor="end"),
            tag("text", f"{step:.0%}", x=across, y=bottom + 16, text_anchor="middle"),
        ]
    points = [_at(a, (b - floor) / (1 - floor)) for a, b in zip(x, y)]
    marks += [_line(points, BLUE, 2), *(tag("circle", cx=a, cy=b, r=2.5, fill=BLUE) for a, b in points)]
    marks.append(tag("text", x_name, x=MARGIN + WIDTH / 2, y=HEIGHT + 46, text_anchor="middle"))
    marks.append(tag("text", y_name, transform=f"translate(10 {HEIGHT / 2}) rotate(-90)", text_anchor="middle"))
    return _svg(WIDTH + MARGIN + 25, HEIGHT + 55, f"{y_name} against {x_name}", *marks)


def heat_map(counts: np.ndarray, names: Sequence[str]) -> Markup:
    """Rows are true classes, each shaded by its own total."""
    cell, edge, marks = min(56, max(18, 720 // len(names))), 24 + 7 * max(len(short(name)) for name in names), []
    for i, name in enumerate(names):
        middle = edge + (i + 0.5) * cell + 4
        marks.append(tag("text", short(name), x=edge - 6, y=middle, text_anchor="end"))
        marks.append(tag("text", short(name), transform=f"translate({middle} {edge - 6}) rotate(-90)"))
    for i, j in zip(*np.nonzero(counts)):
        x, y, share = edge + j * cell, edge + i * cell, counts[i, j] / counts[i].sum()
        tip, shade = (
            tag("title", f"{names[i]} taken for {names[j]}: {counts[i, j]:,}"),
            f"{0.07 + 0.6 * share**0.5:.2f}",
        )
        fill = BLUE if i == j else "#c2410c"
        marks.append(tag("rect", tip, x=x, y=y, width=cell - 1, height=cell - 1, fill=fill, opacity=shade))
        if 7 * len(str(counts[i, j])) <= cell - 2:
            marks.append(tag("text", counts[i, j], x=x + cell / 2, y=y + cell / 2 + 4, text_anchor="middle"))
    return _svg(edge + cell * len(names), edge + cell * len(names), "confusion matrix", *marks)


def scatter(points: np.ndarray, codes: np.ndarray, names: Sequence[str]) -> Markup:
    points = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9) * (880, 480) + 10
    dots = (
        tag("circle", tag("title", short(names[code], 60)), cx=f"{x:.0f}", cy=f"{y:.0f}", r=3.5, fill=colour(code))
        for (x, y), code in zip(points, codes)
    )
    keys = (
        tag("span", tag("b", "● ", style=f"color:{colour(c)}"), short(names[c]), class_="key")
        for c in sorted(set(codes))
    )
    return tag("div", _svg(900, 500, "map of a sample", tag("g", *dots, opacity=0.8)), tag("p", *keys))
