"""A stage that is blind to language scores a text's whole vector as it scored the vector without its language."""

import numpy as np
from scipy import sparse

from scalecat.features.views import EMBEDDED, TERMS
from scalecat.learn.sequel.model import Rows, Stage
from scalecat.learn.sequel.scope import blind_to_language


def rows_of(vectors):
    return Rows({TERMS: sparse.csr_matrix((len(vectors), 1)), EMBEDDED: vectors.astype(np.float32)})


def test_a_move_along_the_language_axes_changes_no_score():
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(8, 8)))[0]
    axes, others = basis[:3], basis[3:]
    meaning, language = rng.normal(size=(20, 5)) @ others, rng.normal(size=(20, 3)) @ axes
    stage = Stage(np.zeros((1, 2)), {EMBEDDED: rng.normal(size=(8, 2)).astype(np.float32)})
    blind = blind_to_language(stage, axes)
    np.testing.assert_allclose(blind.scores(rows_of(meaning + language)), stage.scores(rows_of(meaning)), atol=1e-5)
