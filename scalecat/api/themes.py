"""The themes of a corpus, or of the documents that a fitted model gives no class, and how they differ by group."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.api.inputs import Opened, records_of
from scalecat.api.predicting import encoder_of, scored_pile
from scalecat.api.settings import BaseCategorizer
from scalecat.embed.defaults import MULTILINGUAL, default_encoder
from scalecat.embed.encoder import Encoder
from scalecat.embed.loading import find_encoder
from scalecat.errors import ScalecatError, warn
from scalecat.features.texts import Texts
from scalecat.learn.sequel.constants import SOME_FOREIGN
from scalecat.runtime.passes import PLACE, Place, reduce_blocks
from scalecat.scored.answers import says_nothing
from scalecat.scored.groups import APART, GROUP, JOINED, GroupBy, last_two_periods, sides
from scalecat.scored.themes import Drawn, Theme, changes, find_themes, leftovers
from scalecat.store.declared import Summary
from scalecat.text.documents import Strings

FEWEST_OF_GROUP = 100  # documents of the sample, for a group's shares to be worth giving


class Themes(list[Summary]):
    """The themes, the largest first. Each maps `name`, `size`, `share`, `estimated`, `description`, `terms` and
    `examples`. With `by` it has its share of each of the `groups`, and with two to compare its `change`.

    Attributes
    ----------
    about : dict
        The other keys of `themes --json`: `documents`, `covered`, `sampled`, `compared` and `rising_phrases`.
    """

    def __init__(self, themes: Iterable[Summary] = (), **about: object) -> None:
        super().__init__(themes)
        self.about: Summary = about

    def to_pandas(self) -> pd.DataFrame:
        """A row for each theme. What is nested gets columns such as `groups.2025-01` and `change.verdict`."""
        return pd.json_normalize(list(self))


def _answers(texts: Strings, records: pa.Table, seed: int, side_of: dict[str, int], place: Place) -> Drawn:
    at = np.flatnonzero(~says_nothing(texts, has_terms=np.ones(len(texts), bool)))
    return Drawn.of(texts, records, place.start, at, seed, side_of)


def encoder_for(model: BaseCategorizer, texts: Sequence[str]) -> Encoder | None:
    """`auto` takes the default encoder that knows the language of the texts, if one does."""
    encoder, texts = find_encoder(model.embeddings), texts[:400]  # These are enough to tell the languages by.
    if encoder is None or model.embeddings != "auto":
        return encoder
    if encoder.unknown_share(texts) >= SOME_FOREIGN:
        encoder = default_encoder(MULTILINGUAL) or encoder
    return encoder if encoder.knows(texts) else None


def _group_shares(theme: Theme, sample: pd.DataFrame) -> dict[str, float]:
    """Of each group that the sample holds whole, or holds enough of."""
    groups = sample.assign(member=theme.members).groupby(GROUP)
    is_known = (groups.size() >= FEWEST_OF_GROUP) | (groups["weight"].max() == 1)
    return {name.replace(APART, JOINED): share for name, share in groups["member"].mean()[is_known].items()}


def themes_in(model: BaseCategorizer, opened: Opened, n: int | None, group_by: GroupBy) -> Themes:
    """See `Categorizer.themes`."""
    records, group_by, groups = opened.grouped(records_of(opened.documents), group_by)
    compared = list(map(str, group_by.compare or ())) or last_two_periods(groups, group_by.dated)
    side_of = {}
    if compared:
        side_of = {APART.join(groups[at]): side for side, at in np.argwhere(sides(groups, compared, group_by.dated))}
    if hasattr(model, "learner_"):
        scored = replace(scored_pile(model, opened.documents), records=records)
        drawn = scored.ask("themes", left=partial(leftovers, seed=model.seed, sides=side_of))["left"]
        encoder = encoder_of(model)
    else:
        texts = Texts.strings_of(opened.documents)
        drawn = reduce_blocks("sample", _answers, [texts, records], model.seed, side_of, PLACE)
        if not drawn.totals:
            raise ScalecatError("No document says anything. Name the column that holds the text with --text-column.")
        encoder = encoder_for(model, drawn.sample["text"].tolist())
    if compared and not {0, 1} <= drawn.totals.keys():
        warn(f"{compared[0]} and {compared[1]} are not compared, since one of them has no document in any theme.")
        compared = None
    sample = drawn.weighted()
    themes, rising = find_themes(sample, encoder, n, model.seed)
    if n and len(themes) < n:
        warn(f"The texts are too few or too alike for {n:,} themes, so there are {len(themes):,}.")

    if group_by.columns and not compared and themes and not _group_shares(themes[0], sample):
        warn("No group has enough documents in the sample for its shares. Name two with --compare.")

    # The themes are complete here. What follows only adds figures to them.
    summaries = [theme.summary() for theme in themes]
    for summary, theme in zip(summaries, themes if group_by.columns else ()):
        summary["groups"] = _group_shares(theme, sample)
    if compared:
        shifts = changes(np.column_stack([theme.members for theme in themes]), sample["side"].to_numpy())
        for summary, change in zip(summaries, shifts.to_dict("records")):
            summary["change"] = change
    sizes = {"documents": sum(records.rows), "covered": int(drawn.totals.total()), "sampled": len(sample)}
    return Themes(summaries, **sizes, compared=compared, rising_phrases=rising)
