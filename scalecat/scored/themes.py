"""Themes: groups of similar documents, found in a bounded sample without labels, and the phrases that name them."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, stats
from sklearn.utils.extmath import randomized_svd

from scalecat.embed.encoder import Encoder
from scalecat.features.embedded import Embedder
from scalecat.features.texts import random_numbers
from scalecat.features.views import text_to_read
from scalecat.learn.repeats import MUCH_REPEATED
from scalecat.linalg.neighbours import not_redundant
from scalecat.linalg.products import unit_rows
from scalecat.runtime.priority_sample import PrioritySample
from scalecat.scored.answers import LONGEST
from scalecat.scored.groups import FALSE_ALARMS, GROUP, UNDECIDED, groups_in
from scalecat.scored.pile import EXCERPT, ScoredBlock
from scalecat.store.declared import Summary
from scalecat.text.counts import count_terms, spell
from scalecat.text.documents import Strings, as_strings
from scalecat.text.tokenizer import Tokenizer, load_stop_words

SAMPLE = 4000  # documents; and as many again of each of two groups that are compared
CHARACTERS = 2000  # that are read of a text
NEIGHBOURS = 10
WORDS_WEIGHT = 0.5  # of the cosine of two texts' words, beside that of their meaning
WORD_DIMS = 200
MOST_THEMES, TEXTS_PER_THEME = 20, 15  # where no number is given
ALIKE = 0.5  # the cosine of two centres from which their clusters are one theme
PHRASES, NAME_PHRASES, EXAMPLES = 8, 3, 3
DESCRIBED, DESCRIBED_CHARACTERS = 5, 120  # the typical texts in a description
FEWEST_TESTED = 10  # documents with a phrase. Fewer could hardly pass the test, and would make it stricter for all
REST = -1  # the side of a document in neither of the compared groups, which are 0 and 1
LONGEST_PHRASE = 3  # words
LONG_WORD = 7  # letters. In any language, most function words are shorter, and frequent.
FREQUENT = 0.005  # of the texts
COMMONEST = 20  # words, whose median cohesion is taken for that of a function word
MOST_USUAL = 0.3  # A higher median shows that the commonest words are topical, as in answers of a few words.
TOPICAL = 0.08  # For each letter that a word is shorter, its cohesion must be this much further from there to 1.
SAME_TEXTS = 0.8  # Two phrases say one thing if so many of the texts with either have both.
# scikit-learn's English list has some words that make good names, and lacks what is left of contractions.
_NOUNS = {"amount", "bill", "call", "detail", "fire", "interest", "name", "system", "top"}
_STUBS = {"don", "didn", "doesn", "isn", "wasn", "hasn", "haven", "couldn", "won", "ll", "ve", "did", "does", "just"}
# The terms of these scripts are overlapping runs of characters, so a run of terms is no phrase.
_UNSPACED = re.compile("[\u0e00-\u11ff\u1780-\u17ff\u3000-\ud7ff]")
_HIRAGANA = "\u3040-\u309f"  # Japanese writes its function words and endings in these.


@dataclass(frozen=True)
class Drawn:
    """A random sample of each side's documents. The sum of two blocks' samples is the sample of both."""

    totals: Counter[int]  # documents by side
    sample: PrioritySample  # with their side, row, id, text and group

    @classmethod
    def of(
        cls, texts: Strings, records: pa.Table, start: int, at: np.ndarray, seed: int, sides: dict[str, int]
    ) -> "Drawn":
        """From the places `at` of a block, by a hash of their positions. `sides` has the compared groups."""
        names, groups = groups_in(records.take(at))
        side, rows = np.array([sides.get(name, REST) for name in names], int)[groups], start + at
        columns = {"side": side, "row": rows, "id": records["id"].take(at), GROUP: np.array(names, object)[groups]}
        columns["text"] = pc.utf8_slice_codeunits(texts.take(at), 0, CHARACTERS)
        priority = random_numbers(rows.astype(np.uint64), seed)
        return cls(Counter(side.tolist()), PrioritySample.of(SAMPLE, ["side"], priority=priority, key=rows, **columns))

    def __add__(self, later: "Drawn") -> "Drawn":
        return Drawn(self.totals + later.totals, self.sample + later.sample)

    def weighted(self) -> pd.DataFrame:
        """The documents, each with the number that it stands for as its `weight`."""
        sides = pd.Series(self.sample["side"])
        return self.sample.to_pandas().assign(weight=sides.map(self.totals) / sides.map(sides.value_counts()))


def leftovers(block: ScoredBlock, seed: int = 0, sides: dict[str, int] | None = None) -> Drawn:
    """A question for the scored corpus: a sample of the documents that are predicted as `other`."""
    is_other = np.array(block.predictor.names) == block.predictor.classes.other
    left = np.flatnonzero(is_other[block.outcome.best] & block.has_terms & ~block.answers.is_missing)
    drawn = Drawn.of(text_to_read(block.views), block.records, block.start, left, seed, sides or {})
    at = drawn.sample["row"] - block.start
    drawn.sample.columns.update(is_unlabeled=block.is_unlabeled[at], confidence=block.outcome.confidence[at])
    return drawn


def telling(inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Each term's part of the Kullback-Leibler divergence, from its mean weight in some documents and in the rest."""
    return inside * np.log((inside + 1e-3) / (outside + 1e-3))


@dataclass(frozen=True)
class Phrases:
    """The words and runs of words that several of some texts have."""

    texts: Sequence[str]
    spellings: np.ndarray
    presence: sparse.csc_matrix  # (texts, phrases), of ones
    is_word: np.ndarray

    @classmethod
    def of(cls, texts: Sequence[str]) -> "Phrases":
        counted = count_terms(as_strings(texts), Tokenizer(), LONGEST_PHRASE)
        entries = np.ones(len(counted["indices"]), np.float32), counted["indices"], counted["indptr"]
        presence = sparse.csr_matrix(entries, (len(texts), len(counted["hashes"]))).tocsc()
        shared = np.flatnonzero(counted["frequency"] > 1)
        spellings = spell(counted, shared).to_numpy(zero_copy_only=False)
        return cls(texts, spellings, presence[:, shared], shared < len(counted["spelling_ends"]) - 1)

    @property
    def frequency(self) -> np.ndarray:
        return np.diff(self.presence.indptr)

    @property
    def lengths(self) -> np.ndarray:
        """In letters, up to those of a long word."""
        return np.array([min(len(phrase.strip("_")), LONG_WORD) for phrase in self.spellings], int)

    def cohesion(self, neighbours: sparse.csr_matrix) -> np.ndarray:
        """How often the neighbours of a text with each phrase have it too: 0 by chance, and 1 if always."""
        shared = np.ravel(self.presence.multiply(neighbours @ self.presence).sum(axis=0)) / self.frequency
        chance = self.frequency / (self.presence.shape[0] + 1)
        return np.maximum(shared - chance, 0) / (1 - chance)

    def are_readable(self, cohesion: np.ndarray) -> np.ndarray:
        """Which phrases have no number, and a function word at neither end, unless it is bound there: "top up"."""
        words = np.flatnonzero(self.is_word)
        commonest = words[np.argsort(-self.frequency[words], kind="stable")[:COMMONEST]]
        usual = min(np.median(cohesion[commonest]), MOST_USUAL) if len(words) else 0
        missing = LONG_WORD - self.lengths
        is_spread = (missing > 0) & (cohesion < usual + TOPICAL * missing * (1 - usual))
        is_frequent = self.frequency > FREQUENT * self.presence.shape[0]
        stop_words = {*load_stop_words("english"), *_STUBS} - _NOUNS | set(self.spellings[is_spread & is_frequent])
        frequency = dict(zip(self.spellings, self.frequency.tolist()))

        def is_readable(phrase: str) -> bool:
            parts = phrase.split()
            if _UNSPACED.search(phrase):
                return len(parts) == 1 and len(phrase.strip("_")) > 1 and not re.search(f"[{_HIRAGANA}]", phrase)
            if stop_words.issuperset(parts) or re.search(r"\b\d+\b|\d{7}", phrase):
                return False
            return all(end not in stop_words or 2 * frequency[phrase] > frequency[end] for end in (parts[0], parts[-1]))

        return np.array(list(map(is_readable, self.spellings)), bool)

    def distinct(self, columns: Iterable[int], limit: int) -> dict[str, int]:
        """The first phrases that repeat neither a word nor the texts of an earlier one, with their columns."""
        chosen: dict[str, int] = {}
        taken: list[tuple[str, set[int]]] = []
        for column in columns:
            phrase, rows = self.spellings[column].strip("_"), set(self.presence[:, column].indices)
            if _UNSPACED.search(phrase):
                phrase = _whole_word(phrase, [self.texts[row] for row in sorted(rows)])
            if not any(
                _overlap(phrase, old) or len(rows & seen) > SAME_TEXTS * len(rows | seen) for old, seen in taken
            ):
                chosen[phrase] = column
                taken.append((phrase, rows))
            if len(chosen) == limit:
                break
        return chosen


def _whole_word(piece: str, texts: Sequence[str]) -> str:
    """A run of characters, lengthened at each end for as long as most of the `texts` go on alike."""
    letter = rf"[^\W{_HIRAGANA}]"
    for pattern in f"{letter}{{}}", f"{{}}{letter}":
        while len(piece) < 2 * LONG_WORD:
            matches = (re.search(pattern.format(re.escape(piece)), text) for text in texts)
            longer = Counter(match[0] for match in matches if match).most_common(1)
            if not longer or longer[0][1] <= SAME_TEXTS * len(texts):
                break
            piece = longer[0][0]
    return piece


def _overlap(first: str, second: str) -> bool:
    """Whether a word of one phrase lies within a word of the other, as "fee" does in "fees"."""
    return any(word in other or other in word for word in first.split() for other in second.split())


@dataclass(frozen=True)
class Theme:
    name: str
    description: str  # for the table of classes
    phrases: list[str]
    examples: list[Summary]  # the id, row and text of a few typical documents that do not repeat one another
    size: int  # documents of the corpus
    share: float  # of the documents that the sample was drawn from
    estimated: bool  # whether those two are scaled up from a sample
    members: np.ndarray = field(repr=False, compare=False)  # which of the sample's documents it has

    def summary(self) -> Summary:
        keys = "name", "size", "share", "estimated", "description", "examples"
        return {**{key: getattr(self, key) for key in keys}, "terms": self.phrases}


def size_in_words(theme: Summary) -> str:
    return f"about {theme['size']:,}" if theme["estimated"] else f"{theme['size']:,}"


def _neighbours(meaning: np.ndarray, words: sparse.csr_matrix) -> sparse.csr_matrix:
    """The symmetric graph of each text's nearest others. It leaves out those that have nothing in common with it."""
    strips = []
    for rows in np.array_split(np.arange(len(meaning)), 1 + len(meaning) // 500):
        cosines = meaning[rows] @ meaning.T + WORDS_WEIGHT * (words[rows] @ words.T).toarray()
        cosines[np.arange(len(rows)), rows] = 0
        place = max(len(meaning) - NEIGHBOURS, 0)
        strips.append(sparse.csr_matrix((cosines >= np.partition(cosines, place)[:, [place]]) & (cosines > 0)))
    graph = sparse.vstack(strips, dtype=np.float32)
    return (graph + graph.T).tocsr()


def neighbour_means(graph: sparse.csr_matrix) -> sparse.csr_matrix:
    """The matrix that takes the mean over each text's neighbours."""
    return sparse.diags(1 / np.maximum(np.ravel(graph.sum(axis=1)), 1)) @ graph


def points_and_graph(
    texts: list[str], phrases: Phrases, encoder: Encoder | None, seed: int
) -> tuple[np.ndarray, sparse.csr_matrix]:
    """A vector of each text's meaning and words, and the graph of neighbours. Without an `encoder`, words alone."""
    meaning = np.zeros((len(texts), 0), np.float32)
    if encoder is not None:
        vectors = Embedder(encoder, True, np.array([])).kept_vectors("encode sample", texts)
        meaning = unit_rows(vectors - vectors.mean(axis=0))
    idf = np.log((1 + len(meaning)) / phrases.frequency[phrases.is_word], dtype=np.float32)
    words = phrases.presence[:, phrases.is_word].multiply(idf).tocsr()
    if not words.shape[1]:
        return meaning, _neighbours(meaning, words)
    graph = _neighbours(meaning, unit_rows(words))
    if meaning.shape[1]:  # A word that texts of like meaning share is about their topic, and counts for more.
        cohesion = phrases.cohesion(neighbour_means(graph))[phrases.is_word]
        words = words.multiply(np.sqrt(cohesion, dtype=np.float32)).tocsr()
        graph = _neighbours(meaning, unit_rows(words))
    left, values, _ = randomized_svd(unit_rows(words), min(WORD_DIMS, *words.shape), n_iter=2, random_state=seed)
    return unit_rows(np.hstack([meaning, WORDS_WEIGHT**0.5 * left * values])), graph


def _cluster(points: np.ndarray, graph: sparse.csr_matrix, count: int | None, seed: int) -> np.ndarray:
    """k-means, once each point has moved towards its neighbours. Without a `count`, clusters that are alike merge."""
    from sklearn.cluster import AgglomerativeClustering, KMeans  # slow to import, and training does not need them

    means = neighbour_means(graph + sparse.eye(len(points), dtype=np.float32))
    smoothed = unit_rows(means @ (means @ points)).astype(np.float32)
    number = min(count or min(MOST_THEMES, len(points) // TEXTS_PER_THEME), len(np.unique(smoothed.round(3), axis=0)))
    if number < 2:
        return np.zeros(len(points), int)
    clusters: np.ndarray = KMeans(number, n_init=5, random_state=seed).fit_predict(smoothed)
    if count:
        return clusters
    centres = unit_rows(np.eye(number)[clusters].T @ points)
    merging = AgglomerativeClustering(None, metric="precomputed", linkage="average", distance_threshold=1 - ALIKE)
    return merging.fit_predict(1 - centres @ centres.T)[clusters]


def _form_letters(texts: Sequence[str], shares: np.ndarray, limit: int) -> np.ndarray:
    """The commonest long texts that are repeated far more than the others, as an automatic reply is."""
    commonest = np.argsort(-shares, kind="stable")[:limit]
    repeated = commonest[shares[commonest] >= max(MUCH_REPEATED, 10 * np.median(shares))]
    return np.array([row for row in repeated if len(texts[row].encode()) > LONGEST], int)


def _name(phrases: list[str], typical: str, taken: list[str]) -> str:
    """It is made of words alone, so nothing in it can be read as a level, a second label or a formula."""
    name = ", ".join(phrases[:NAME_PHRASES]) or " ".join(re.findall(r"\w+", typical.lower())[:6])[:60] or "symbols"
    numbered = [name, *(f"{name} {number}" for number in range(2, len(taken) + 2))]
    return next(name for name in numbered if name not in taken)


def find_themes(
    documents: pd.DataFrame, encoder: Encoder | None = None, count: int | None = None, seed: int = 0
) -> tuple[list[Theme], list[Summary]]:
    """The themes of `Drawn.weighted` documents, the largest first, and the phrases that rose from side 0 to side 1.

    Copies add to a theme's size, and have no say in what the themes are.
    """
    if documents.empty:
        return [], []
    text_of, distinct = pd.factorize(documents["text"])
    texts, weights = list(distinct), np.bincount(text_of, documents["weight"])
    examples = documents[["id", "row", "text"]].drop_duplicates("text").to_dict("records")
    phrases = Phrases.of(texts)
    points, graph = points_and_graph(texts, phrases, encoder, seed)

    # A form letter would swell whichever theme it fell in, so it is a theme of its own.
    apart = _form_letters(texts, weights / weights.sum(), (count or MOST_THEMES) // 4)
    clusters = _cluster(points, graph, count and count - len(apart), seed)
    clusters[apart] = clusters.max() + 1 + np.arange(len(apart))

    cohesion = phrases.cohesion(neighbour_means(graph))
    is_readable = phrases.are_readable(cohesion)
    merit = is_readable * np.sqrt(cohesion * phrases.lengths)
    presence, sizes, themes = phrases.presence.tocsr(), np.bincount(clusters, weights), list[Theme]()
    for cluster in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]:
        rows = np.flatnonzero(clusters == cluster)
        inside = np.ravel(presence[rows].sum(axis=0))
        outside = (phrases.frequency - inside) / max(len(texts) - len(rows), 1)
        scores = telling(inside / len(rows), outside) * merit * (inside > 1)
        best = list(phrases.distinct(np.argsort(-scores, kind="stable")[: np.count_nonzero(scores > 0)], PHRASES))
        rows = rows[np.argsort(-points[rows] @ (weights[rows] @ points[rows]), kind="stable")]
        typical = rows[not_redundant(points[rows], DESCRIBED)]
        starts = [" ".join(texts[row].split())[:DESCRIBED_CHARACTERS] for row in typical]
        theme = Theme(
            name=_name(best, starts[0], [theme.name for theme in themes]),
            description=" / ".join(filter(None, [", ".join(best), *starts])),
            phrases=best,
            examples=[examples[row] | {"text": texts[row][:EXCERPT]} for row in typical[:EXAMPLES]],
            size=round(sizes[cluster]),
            share=float(sizes[cluster] / sizes.sum()),
            estimated=round(sizes.sum()) > len(documents),
            members=clusters[text_of] == cluster,
        )
        themes.append(theme)

    has, sides = presence[text_of], documents["side"].to_numpy()
    columns = np.flatnonzero(is_readable & (np.ravel(has[sides != REST].sum(axis=0)) >= FEWEST_TESTED))
    shifts = changes(has[:, columns], sides).set_axis(columns)
    risen = shifts[shifts["verdict"] == "rose"].sort_values("p_value", kind="stable")
    chosen = phrases.distinct(risen.index, PHRASES)
    return themes, [{"phrase": phrase, **risen.loc[column].to_dict()} for phrase, column in chosen.items()]


def changes(has: np.ndarray | sparse.csr_matrix, sides: np.ndarray) -> pd.DataFrame:
    """The share `before` and `after` of each column of `has`, which has a row of 0 and 1 for each document.

    The `p_value` is of Fisher's exact test, two-sided. Themes are found blind to the sides, so it holds for them too.
    The `verdict` allows for all the columns (Bonferroni). Themes and phrases each get half of the false alarms.
    """
    (before, n_before), (after, n_after) = ((np.ravel(has[sides == s].sum(axis=0)), (sides == s).sum()) for s in (0, 1))
    shifts = pd.DataFrame({"before": before / max(n_before, 1), "after": after / max(n_after, 1)}, dtype=float)
    # SciPy is slow over many columns, and most phrases have the same few counts.
    (in_after, in_both), places = np.unique([after, before + after], axis=1, return_inverse=True)
    chance = stats.hypergeom(n_before + n_after, in_both.astype(int), n_after)
    shifts["p_value"] = np.fmin(2 * np.minimum(chance.cdf(in_after), chance.sf(in_after - 1)), 1)[places.ravel()]
    is_beyond_chance = shifts["p_value"] * np.count_nonzero(before + after) < FALSE_ALARMS / 2
    direction = np.where(shifts["after"] > shifts["before"], "rose", "fell")
    return shifts.assign(verdict=np.where(is_beyond_chance, direction, UNDECIDED))


def summaries(drawn: Drawn, encoder: Encoder | None) -> list[Summary]:
    """The themes of a sample, as JSON."""
    return [theme.summary() for theme in find_themes(drawn.weighted(), encoder)[0]]
