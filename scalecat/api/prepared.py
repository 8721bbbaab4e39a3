"""A model's block functions, kept between calls, since making them takes longer than scoring a few texts.

They lie beside the model and not in it, so no copy, pickle or model file holds them.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from scalecat.features.views import Views
from scalecat.learn.base import Scorer
from scalecat.scored.answers import Corrections, corrected_scores
from scalecat.store.declared import Storable
from scalecat.text.documents import Strings


class Prepared(NamedTuple):
    view: Callable[[Strings], Views]
    learnt: Scorer
    corrections: Corrections

    @property
    def score(self) -> Scorer:
        return partial(corrected_scores, self.learnt, self.corrections)


_kept: WeakKeyDictionary[Storable, tuple[list[object], Prepared]] = WeakKeyDictionary()


def _attributes(estimator: Storable) -> list[object]:
    """Those of its stages too, since a stage can be fitted again on its own."""
    found = list(vars(estimator).values())
    found += [part for value in found if isinstance(value, dict) for part in value.values()]
    for stage in [value for value in found if isinstance(value, Storable)]:
        found += _attributes(stage)
    return found


def prepared_for(model: Storable, prepare: Callable[[], Prepared]) -> Prepared:
    """What `prepare` gave before, unless an attribute has been set since, as every fit does."""
    now = _attributes(model)
    then, functions = _kept.get(model, ([], None))
    if functions is None or len(now) != len(then) or not all(map(operator.is_, now, then)):
        functions = prepare()
        _kept[model] = now, functions
    return functions


def release(model: Storable) -> None:
    """Free the memory, and the stored rows, of a fit that is about to be replaced."""
    _kept.pop(model, None)
