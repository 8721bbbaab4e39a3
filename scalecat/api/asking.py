"""A language model labels documents in rounds. Its answers so far show which to ask about next."""

import math
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd
import pyarrow as pa

from scalecat.api.fitting import label_table
from scalecat.api.inputs import records_of
from scalecat.api.settings import BaseCategorizer, learner_of
from scalecat.api.themes import encoder_for
from scalecat.errors import ScalecatError, warn
from scalecat.features.texts import Texts, random_numbers
from scalecat.labels.matching import match_rows
from scalecat.labels.sheet import joined_descriptions
from scalecat.labels.table import LabelTable
from scalecat.labels.targets import NO_CLASS, Targets
from scalecat.learn.outcome import margins
from scalecat.learn.sequel.constants import ONWARD
from scalecat.linalg.neighbours import spread
from scalecat.llm.client import PROMPT_CUT, Client, Unanswered
from scalecat.llm.prompts import DOCUMENT_BYTES, Prompt, start_of
from scalecat.outputs.answers import AnswersFile
from scalecat.runtime.passes import reduce_blocks, take_rows
from scalecat.runtime.progress import Progress
from scalecat.runtime.workspace import Workspace
from scalecat.scored.answers import says_nothing
from scalecat.scored.suggest import MOST_GROUPS, representatives
from scalecat.scored.themes import CHARACTERS, SAMPLE, Phrases, neighbour_means, points_and_graph
from scalecat.sources.corpus import Corpus
from scalecat.sources.label_sets import SEPARATOR
from scalecat.store.files import PathLike
from scalecat.store.hashing import hash_strings
from scalecat.text.documents import Documents, Strings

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


def _first_drawn(size: int, *parts: pd.DataFrame) -> pd.DataFrame:
    return pd.concat(parts).drop_duplicates("hash").nsmallest(size, "draw").reset_index(drop=True)


def _drawn(records: pa.Table, texts: Strings, settled: np.ndarray, size: int, seed: int) -> pd.DataFrame:
    """Distinct texts that are worth a question. The text decides the draw, so blocks make no difference."""
    hashes = hash_strings(texts)
    is_open = ~np.isin(hashes, settled) & ~says_nothing(texts, np.zeros(len(texts), bool))
    rows = pa.table({"id": records["id"], "text": texts, "hash": hashes, "draw": random_numbers(hashes, seed)})
    return _first_drawn(size, rows.filter(is_open).to_pandas())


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
                running[threads.submit(answer, document["id"], document["text"])] = document["hash"]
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
    pool = reduce_blocks("draw", _drawn, blocks, settled, size, model.seed, combine=partial(_first_drawn, size))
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
        chosen = unasked[unasked["hash"].isin(file.waiting())][:left]
        # The first few are random, so that a wrong address or key shows before the long work of choosing.
        if len(chosen) == 0 and (not file.rows or left == len(unasked) or 2 * n > LARGEST_POOL):
            chosen = unasked[: count if file.rows else min(count, SIDE_BY_SIDE)]
        elif len(chosen) == 0:
            labels = np.append(_labels_in(file, pool).reindex(candidates.index), labelled["names"].map(SEPARATOR.join))
            is_asked = np.append(~candidates.index.isin(unasked.index), np.ones(len(labelled), bool))
            chosen = candidates.iloc[chooser().next_rows(labels, is_asked, count)]
        file.set_waiting([*failed, *chosen["hash"]])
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
