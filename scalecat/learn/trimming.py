"""Let held-out labels decide whether quotations and boilerplate count. This comes before the features are made."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import clone

from scalecat.labels.targets import Labels
from scalecat.learn.base import helps
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import take_rows
from scalecat.text.counts import Lookup, count_terms, weigh
from scalecat.text.documents import Strings, as_strings
from scalecat.text.tfidf import Tfidf
from scalecat.text.tokenizer import Tokenizer, load_stop_words
from scalecat.text.trimming import Sentences, Trimmer, without_boilerplate

FIRST_LOOK = 50  # labelled texts. If they have neither, no more are fetched, so a plain corpus is spared a pass
MOST_TRIED = 1000  # labelled texts; the trial inverts a square matrix of this size
FEWEST_QUOTING = 5  # with fewer, the standard error means little
# What trimming must gain in `_held_out_fit`. Two texts that match count twice, so the standard error errs low: at no
# cost, 3 of 10 draws of 40 labels passed over the quotations of 20 Newsgroups, which help. Misleading ones gave 0.6.
QUOTATIONS_COST = 0.2
BOILERPLATE_COST = -0.02  # It is known to say nothing of the classes, so it goes unless that does harm.
FEWEST_SHARING = 3  # labelled texts hold a sentence that may be boilerplate
LEAST_SHARE = 0.02  # of them do
# A sentence tells classes apart if its texts agree on their class beyond chance: by this kappa, or significantly.
TELLING_KAPPA = 0.25
TELLING_ERRORS = 3  # standard errors


def with_trimmer(tfidf: Tfidf, texts: Blocks[Strings], labels: Labels) -> Tfidf:
    """The settings `tfidf`, passing over what the labelled rows of `texts` are better without.

    Without evidence the whole text counts: a quotation is usually on the subject of its reply, and a sentence that
    many texts share may be what makes them a class.
    """
    if len(labels.rows) < FEWEST_QUOTING:
        return tfidf
    order = np.random.default_rng(0).permutation(len(labels.rows))
    for tried in order[:FIRST_LOOK], order[:MOST_TRIED]:
        fetched = as_strings(take_rows("labels", [texts], labels.rows[tried])[0]).to_pylist()
        # A copy of a held-out text would give its label away.
        rows = dict(zip(fetched, tried))
        whole = as_strings(list(rows))
        unquoted = Trimmer()(whole)
        if unquoted.equals(whole) and not _shared(Sentences.of(whole), len(whole)):
            return tfidf
    tried = np.array(list(rows.values()))
    targets = labels.codes[tried, None] == np.unique(labels.codes) if labels.matrix is None else labels.matrix[tried]

    def is_better(after: pa.Array, before: pa.Array, cost: float) -> bool:
        return helps(_held_out_fit(after, targets, tfidf) - _held_out_fit(before, targets, tfidf), cost)

    n_quoting = np.count_nonzero(pc.not_equal(whole, unquoted))
    quotations = bool(n_quoting >= FEWEST_QUOTING) and is_better(unquoted, whole, QUOTATIONS_COST)
    read = unquoted if quotations else whole
    boilerplate = _boilerplate(read, targets)
    if boilerplate and not is_better(without_boilerplate(read, boilerplate), read, BOILERPLATE_COST):
        boilerplate = ()
    return clone(tfidf).set_params(trimmer=Trimmer(quotations, boilerplate)) if quotations or boilerplate else tfidf


def _shared(sentences: Sentences, n_texts: int) -> list[np.uint64]:
    """The templates that many of the texts hold. One that is a whole text somewhere is an answer, and is left out."""
    is_alone = np.bincount(sentences.rows)[sentences.rows] == 1
    held = np.unique(np.column_stack([sentences.templates, sentences.rows.astype(np.uint64)]), axis=0)
    templates, counts = np.unique(held[:, 0], return_counts=True)
    is_common = (templates != 0) & (counts >= max(FEWEST_SHARING, LEAST_SHARE * n_texts))
    return list(np.setdiff1d(templates[is_common], sentences.templates[is_alone]))


def _boilerplate(texts: pa.Array, targets: np.ndarray) -> tuple[int, ...]:
    """The shared templates that say nothing of the (texts, classes) `targets`, by themselves or by their slots."""
    sentences, templates = Sentences.of(texts), []
    for template in _shared(sentences, len(texts)):
        at = np.flatnonzero(sentences.templates == template)
        rows, firsts = np.unique(sentences.rows[at], return_index=True)
        wordings = sentences.wordings[at[firsts]]
        if _tell_classes(targets, rows, np.zeros_like(rows)) or _tell_classes(targets, rows, wordings):
            continue
        # Until two texts of one class are seen, each class may have a wording of its own.
        if np.ptp(wordings) == 0 or targets[rows].sum(axis=0).max() > 1:
            templates.append(int(template))
    return tuple(templates)


def _tell_classes(targets: np.ndarray, rows: np.ndarray, groups: np.ndarray) -> bool:
    """Whether two of the `rows` that are in one of the `groups` have more alike `targets` than any two texts have."""
    centred = targets - targets.mean(axis=0)
    spread = (centred**2).sum(axis=1).mean()
    first, second = np.nonzero(np.triu(groups[:, None] == groups, 1))
    if len(first) == 0:
        return False
    likeness = (centred[rows] @ centred[rows].T)[first, second].mean()
    error = np.linalg.norm(centred.T @ centred) / len(centred) / np.sqrt(len(first))
    return bool(likeness >= min(TELLING_KAPPA * spread, TELLING_ERRORS * error))


def _held_out_fit(texts: pa.Array, targets: np.ndarray, tfidf: Tfidf) -> np.ndarray:
    """For each text, how well ridge regression on all the others agrees with its (texts, classes) `targets`.

    This tells more than right or wrong does, which matters with few labels.
    """
    counted = count_terms(texts, Tokenizer(tuple(load_stop_words(tfidf.stop_words)), tfidf.stem), 1)
    idf = np.log((1 + len(texts)) / (1 + counted["frequency"])) + 1
    rows = weigh(counted, Lookup(counted["hashes"]), idf, tfidf.sublinear_tf)
    centred = targets - targets.mean(axis=0)
    inverse = np.linalg.inv((rows @ rows.T).toarray() + np.eye(len(texts)))
    held_out = centred - inverse @ centred / inverse.diagonal()[:, None]  # leave-one-out, in closed form
    # Shorter texts get scores of another size, which is no merit.
    return (held_out * centred).sum(axis=1) / (held_out.std() or 1)
