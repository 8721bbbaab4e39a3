"""Let held-out labels decide whether what a message quotes counts. This comes before the features are made."""

import numpy as np
import pyarrow as pa
from sklearn.base import clone

from scalecat.labels.targets import Labels
from scalecat.runtime.blocks import Blocks
from scalecat.runtime.passes import take_rows
from scalecat.text.counts import count_terms, weigh
from scalecat.text.documents import Strings, as_strings
from scalecat.text.lookup import Lookup
from scalecat.text.tfidf import Tfidf
from scalecat.text.tokenizer import Tokenizer, load_stop_words
from scalecat.text.trimming import Trimmer

FIRST_LOOK = 50  # labelled texts. If none quotes, no more are fetched, so a plain pile is spared a pass
MOST_TRIED = 1000  # labelled texts; the trial inverts a square matrix of this size
FEWEST_QUOTING = 5  # with fewer, the standard error means little
# By how much the trimmed texts must win. Two texts that match count twice, so the standard error errs low:
# with 40 labels of 20 Newsgroups, where quotations help, chance reached 2.4.
STANDARD_ERRORS = 2.5


def with_trimmer(tfidf: Tfidf, texts: Blocks[Strings], labels: Labels) -> Tfidf:
    """The settings `tfidf`, passing over quotations if the labelled rows of `texts` are clearly better without.

    Without evidence the whole text counts: a quotation is usually on the subject of its reply.
    """
    trimmer = Trimmer()
    if len(labels.rows) < FEWEST_QUOTING:
        return tfidf
    order = np.random.default_rng(0).permutation(len(labels.rows))
    for tried in order[:FIRST_LOOK], order[:MOST_TRIED]:
        whole = as_strings(take_rows("labels", [texts], labels.rows[tried])[0]).to_pylist()
        trimmed = trimmer(as_strings(whole)).to_pylist()
        if trimmed == whole:
            return tfidf
    # A copy of a held-out text would give its label away.
    distinct = list({text: i for i, text in enumerate(whole)}.values())
    if sum(whole[i] != trimmed[i] for i in distinct) < FEWEST_QUOTING:
        return tfidf
    tried = tried[distinct]
    targets = labels.codes[tried, None] == np.unique(labels.codes) if labels.matrix is None else labels.matrix[tried]
    before, after = (_held_out_fit(as_strings(some).take(distinct), targets, tfidf) for some in (whole, trimmed))
    gains = after - before
    is_better = gains.mean() > STANDARD_ERRORS * gains.std() / np.sqrt(len(gains))
    return clone(tfidf).set_params(trimmer=trimmer) if is_better else tfidf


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
