"""How each class's share differs between two groups."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from scalecat.errors import ScalecatError
from scalecat.scored.audit.estimates import Z
from scalecat.scored.groups import EMPTY, JOINED
from scalecat.sources.records import listed
from scalecat.store.declared import Summary

FALSE_ALARMS = 0.1  # the chance that any class is said to have changed where none has


def last_two_periods(values: Sequence[list[str]], dated: int | None) -> list[str] | None:
    periods = [] if dated is None else sorted({own[dated] for own in values} - {EMPTY})
    return periods[-2:] if len(periods) > 1 else None


def sides(values: Sequence[list[str]], names: Sequence[str], dated: int | None) -> np.ndarray:
    """Which groups each of the two names stands for. A name is a whole group's, or a value of one of the columns."""
    spellings = [[JOINED.join(own) for own in values], *map(list, zip(*values))]
    if dated is not None:
        spellings.insert(0, spellings[dated + 1])
    for spelt in spellings:
        if set(names) <= set(spelt):
            return np.array([[own == name for own in spelt] for name in names])
    known = sorted({name for spelt in spellings[-len(values[0]) :] for name in spelt})
    missing = [name for name in names if name not in known and name not in spellings[-len(values[0]) - 1]]
    problem = f"There is no group {missing[0]!r}" if missing else "The two groups are of different columns"
    raise ScalecatError(f"{problem}. Give --compare two values of one column: {listed(known)}.")


def changes(
    classes: Sequence[str],
    counts: np.ndarray,
    documents: np.ndarray,
    deviation: np.ndarray | None,
    slack: np.ndarray,
) -> list[Summary]:
    """`counts` has the shape (2, classes). `slack` is how far unaudited documents could lower and raise a difference.

    The interval is that of these documents. The verdict asks for more: the difference must be beyond what two samples
    from one source would show by chance, in any of the classes (Bonferroni's correction).
    """
    shares = counts / documents[:, None]
    difference = shares[1] - shares[0]
    rows: list[Summary] = [
        {"label": name, "difference": float(own), "low": None, "high": None, "verdict": "cannot tell"}
        for name, own in zip(classes, difference)
    ]
    if deviation is None:
        return rows
    both = counts.sum(axis=0) / documents.sum()
    chance = both * (1 - both) * (1 / documents).sum()
    needed = ndtri(1 - FALSE_ALARMS / 2 / len(classes)) * np.sqrt(deviation**2 + chance)
    for row, least, most, reach, bar in zip(rows, difference - slack[0], difference + slack[1], Z * deviation, needed):
        verdict = "rose" if least > bar else "fell" if most < -bar else "cannot tell"
        row.update(low=max(-1.0, float(least - reach)), high=min(1.0, float(most + reach)), verdict=verdict)
    return rows
