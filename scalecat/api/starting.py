"""Starting without classes or labels: the themes of a corpus, and a language model that labels it in rounds.

A language model labels documents in rounds. Its answers so far show which to ask about next.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.api.fitting import label_table
from scalecat.api.inputs import Opened, records_of
from scalecat.api.predicting import encoder_of, scored_pile
from scalecat.api.settings import BaseCategorizer, learner_of
from scalecat.embed.defaults import MULTILINGUAL, default_encoder
from scalecat.embed.encoder import Encoder
from scalecat.embed.loading import find_encoder
from scalecat.errors import ScalecatError, warn
from scalecat.features.texts import Texts, random_numbers
from scalecat.labels.matching import match_rows
from scalecat.labels.sheet import joined_descriptions
from scalecat.labels.table import LabelTable
from scalecat.labels.targets import NO_CLASS, Targets
from scalecat.learn.outcome import margins
from scalecat.learn.sequel.constants import ONWARD, SOME_FOREIGN
from scalecat.linalg.neighbours import spread
from scalecat.llm.client import PROMPT_CUT, Client, Unanswered
from scalecat.llm.prompts import DOCUMENT_BYTES, Prompt, start_of
from scalecat.outputs.answers import AnswersFile
from scalecat.runtime.passes import PLACE, Place, reduce_blocks, take_rows
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.runtime.progress import Progress
from scalecat.runtime.workspace import Workspace
from scalecat.scored.answers import says_nothing
from scalecat.scored.groups import APART, GROUP, JOINED, GroupBy, last_two_periods, sides
from scalecat.scored.suggest import MOST_GROUPS, representatives
from scalecat.scored.themes import (
    CHARACTERS,
    SAMPLE,
    Drawn,
    Phrases,
    Theme,
    changes,
    find_themes,
    leftovers,
    neighbour_means,
    points_and_graph,
)
from scalecat.sources.corpus import Corpus
from scalecat.sources.label_sets import SEPARATOR
from scalecat.store.declared import Summary
from scalecat.store.files import PathLike
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Documents, Strings

FEWEST_OF_GROUP = 100  # documents of the sample, for a group's shares to be worth giving
CANDIDATES_PER_ANSWER = 4  # random documents that the rounds choose among
LARGEST_POOL = 12_000
SETTLED_WORTH = 0.2  # of a text whose neighbours agree on a label, where one in doubt has 1
ROUNDS = 5
SMALLEST_ROUND = 50
EXAMPLES = 10
SIDE_BY_SIDE = 8  # requests
MOST_FAILURES = 3  # in a row
MOST_CUT = 10  # prompts in a row. Then the classes alone are probably too long
BYTES_PER_TOKEN = 4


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


@dataclass(frozen=True)
class Asked:
    """What `ask` did, or in a dry run would do. The fields are the keys of `ask --json`."""

    asked: int  # documents, in this run
    answers: int  # that the file holds, with those of earlier runs
    unusable: dict[str, int]  # how many of those are no label, for each reason
    tokens: int  # a rough estimate of this run's prompts
    prompt: str  # the instructions, and then a document


class Chooser:
    """Picks the texts that teach most: the typical ones of the regions that are far from any answer, or in doubt.

    The most doubtful texts alone would teach less, since the language model is most often wrong about those.
    """

    def __init__(self, model: BaseCategorizer, texts: list[str]) -> None:
        texts = [text[:CHARACTERS] for text in texts]
        self.points, graph = points_and_graph(texts, Phrases.of(texts), encoder_for(model, texts), model.seed)
        self.graph = neighbour_means(graph).astype(np.float32)

    def next_rows(self, labels: np.ndarray, is_asked: np.ndarray, count: int) -> np.ndarray:
        """`labels` has each text's label so far, or None. A set of several labels counts as one."""
        from sklearn.metrics import pairwise_distances_argmin_min  # slow to import, and training does not need it

        names = pd.Series(labels).value_counts().index[:MOST_GROUPS]
        seeds = names.get_indexer(labels)[:, None] == np.arange(max(len(names), 2))
        mass = spread(self.graph, seeds, ONWARD) + 1e-9
        doubt = 1 - margins(mass / mass.sum(axis=1, keepdims=True))
        worth = SETTLED_WORTH + (1 - SETTLED_WORTH) * doubt
        if is_asked.any():
            _, distances = pairwise_distances_argmin_min(self.points, self.points[is_asked])
            worth *= np.minimum(distances**2 / 2, 1)  # For unit vectors this is 1 less the cosine.
        rows = np.flatnonzero(~is_asked)
        rows = rows[np.argsort(-worth[rows], kind="stable")]
        typical = rows[representatives(self.points[rows], 1 - worth[rows], count)]
        return pd.unique(np.append(typical, rows))[:count]


def _drawn(records: pa.Table, texts: Strings, settled: np.ndarray, size: int, seed: int) -> PrioritySample:
    """Distinct texts that are worth a question. The text decides the draw, so blocks make no difference."""
    hashes = hash_strings(texts)
    is_open = ~np.isin(hashes, settled) & ~says_nothing(texts, np.zeros(len(texts), bool))
    priorities = np.where(is_open, random_numbers(hashes, seed), np.inf)
    return PrioritySample.of(size, priority=priorities, key=hashes, id=records["id"], text=texts)


def _labelled(table: LabelTable, texts: Texts) -> pd.DataFrame:
    """A bounded number of the texts that a person labelled, each with its `names`. The classes take turns."""
    entries = table.exact.assign(draw=random_numbers(table.exact["hash"].to_numpy(np.uint64))).sort_values("draw")
    turns = entries.groupby("code").cumcount().to_numpy()
    rows = entries["row"].iloc[np.argsort(turns, kind="stable")].unique()[:SAMPLE]
    names = entries.groupby("row")["name"].agg(lambda names: sorted(set(names) - {NO_CLASS}))
    strings = take_rows("labels", [texts.strings], rows, partial(np.asarray, dtype=object))[0] if len(rows) else []
    return pd.DataFrame({"text": strings, "names": names.loc[rows].to_numpy()}, dtype=object)


def _labels_in(file: AnswersFile, pool: pd.DataFrame) -> pd.Series:
    """The label of each row of the `pool` that has been asked about, or None where the answer was unusable."""
    rows = match_rows(file.table(), pa.table(pool[["id", "text"]])) if file.rows else np.zeros(0, int)
    labels = pd.Series([row["label"] or None for row in file.rows], rows, object)
    return labels[(labels.index >= 0) & ~labels.index.duplicated()]


def _send(client: Client, prompt: Prompt, documents: pd.DataFrame, file: AnswersFile) -> list[int]:
    """Ask about each of the documents, and save the answers. Returns the hashes of those whose requests failed."""

    def answer(id: str, text: str) -> None:
        label, problem = prompt.label(client, text)
        file.add(id, text, label, client.model, problem)
        if [row["problem"] for row in file.rows[-MOST_CUT:]] == [PROMPT_CUT] * MOST_CUT:
            raise ScalecatError(f"{client.host} cuts the prompts. Give it a longer context, or shorten --classes.")

    queue, progress = documents.to_dict("records")[::-1], Progress("ask", len(documents))
    running: dict[Future[None], int] = {}
    failed, in_a_row = [], 0
    with ThreadPoolExecutor(SIDE_BY_SIDE) as threads:  # Whatever stops the run, the requests in flight are saved.
        while queue or running:
            # The first request goes alone, since it shows whether the server works and which fields it takes.
            while queue and len(running) < (SIDE_BY_SIDE if client.replies else 1):
                document = queue.pop()
                running[threads.submit(answer, document["id"], document["text"])] = document["key"]
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                text_hash = running.pop(future)
                try:
                    future.result()
                    in_a_row = 0
                except Unanswered:
                    failed.append(text_hash)
                    in_a_row += 1
                    if in_a_row == MOST_FAILURES or (len(failed) == len(documents) and not file.rows):
                        raise
                progress.advance(1)
    return failed


def ask(
    model: BaseCategorizer,
    documents: Corpus | Documents,
    y: Targets,
    n: int,
    client: Client | None,
    llm: str | None,
    output: PathLike | None,
    work: Workspace,
) -> Asked:
    """See `Categorizer.ask`. Without a `client` it is a dry run."""
    if client and output is None:
        raise ScalecatError("The answers need a file, so that none is paid for twice. Name it with --output.")
    texts = Texts.of(documents)
    table = label_table(model, learner_of(model), documents, texts, y, [], work)
    labelled, descriptions = _labelled(table, texts), joined_descriptions(table.descriptions)
    classes = dict.fromkeys(table.naming.names, "") | {str(name): text for name, text in descriptions.items()}
    prompt = Prompt(classes, table.naming.other, model.multi_label, labelled[:EXAMPLES].to_numpy().tolist())
    file = AnswersFile(output or f"{work.url}/none.csv", prompt.fingerprint(llm), work)

    size, settled = max(LARGEST_POOL, n), np.append(table.labelled_hashes, table.unanswered).astype(np.uint64)
    blocks = [records_of(documents), texts.strings]
    pool = reduce_blocks("draw", _drawn, blocks, settled, size, model.seed).to_pandas()
    if len(pool) == 0:
        raise ScalecatError("Every document has a label or says nothing. Give some that have no label yet.")
    unasked = pool.drop(_labels_in(file, pool).index)
    room = min(max(n - len(file.rows), 0), len(unasked))
    sent, failed = unasked[: 0 if client else room], list[int]()
    candidates = pool[: max(SAMPLE, CANDIDATES_PER_ANSWER * n)][:LARGEST_POOL]
    per_round = min(max(SMALLEST_ROUND, math.ceil(n / ROUNDS)), MOST_GROUPS)
    chooser = cache(lambda: Chooser(model, [*candidates["text"], *labelled["text"]]))

    while client and (left := room - len(sent)):
        if len(sent) >= SMALLEST_ROUND and not any(row["label"] for row in file.rows):
            warn(f"None of the answers in {output} is a class, so no more were asked for. Try another --llm.")
            break
        count = min(left, per_round - len(sent) % per_round)
        chosen = unasked[unasked["key"].isin(file.waiting())][:left]
        # The first few are random, so that a wrong address or key shows before the long work of choosing.
        if len(chosen) == 0 and (not file.rows or left == len(unasked) or 2 * n > LARGEST_POOL):
            chosen = unasked[: count if file.rows else min(count, SIDE_BY_SIDE)]
        elif len(chosen) == 0:
            labels = np.append(_labels_in(file, pool).reindex(candidates.index), labelled["names"].map(SEPARATOR.join))
            is_asked = np.append(~candidates.index.isin(unasked.index), np.ones(len(labelled), bool))
            chosen = candidates.iloc[chooser().next_rows(labels, is_asked, count)]
        file.set_waiting([*failed, *chosen["key"]])
        failed += _send(client, prompt, chosen, file)
        file.set_waiting(failed)
        sent, unasked = pd.concat([sent, chosen]), unasked.drop(chosen.index)

    if failed:
        warn(f"{len(failed):,} requests failed. Run the same command again to repeat those alone.")
    sizes = np.array([len(text.encode()) for text in sent["text"]], int)
    if long := (sizes > DOCUMENT_BYTES).sum():
        warn(f"{long:,} documents are long, so the language model reads only their first {DOCUMENT_BYTES:,} bytes.")
    tokens = (np.minimum(sizes, DOCUMENT_BYTES) + len(prompt.instructions.encode())).sum() // BYTES_PER_TOKEN
    unusable = Counter(str(row["problem"]) for row in file.rows if row["problem"] and not row["label"])
    shown = "\n\nThe document:\n".join([prompt.instructions, *map(start_of, sent["text"][:1])])
    return Asked(len(sent), len(file.rows), dict(unusable), int(tokens), shown)
