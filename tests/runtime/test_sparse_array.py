"""Dask arrays of sparse blocks, against dense NumPy."""

import pickle

import dask.array as da
import numpy as np
import pytest
from scipy import sparse

from scalecat.runtime.blocks import as_blocks, to_dask

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.random((12, 4)) * (RANDOM.random((12, 4)) < 0.5)
DENSE[5] = 0
NAMES = {"np": np, "da": da, "pickle": pickle, "W": RANDOM.random((4, 4)), "D": 1 + RANDOM.random((12, 4))}

RIGHT = """
X.sum(); X.sum(0); X.sum(axis=-1); X.sum(1, keepdims=True); X.sum((0, 1)); X.mean(); X.mean(0); X.mean(axis=1)
np.sum(X, axis=0); np.mean(X); X.T.sum(0); X[2:9].mean(0); (X > 0).sum(0); (X != 0).mean(); X[X.sum(1) > 1].mean(0)
X.dot(W); X.dot(W[0]); X.dot(2); X @ W; X @ da.from_array(W, 2); X @ X.T; X.T @ X; X.T.dot(D); D.T @ X; D[:, 0] @ X
np.dot(X, W); np.matmul(X, W); da.from_array(D.T, 3) @ X; da.from_array(D.T, 3).dot(X); da.dot(X, W)
X * X; X * 2; 2 * X; X * D; D * X; X * W[0]; X * D[:, :1]; da.from_array(D, 4) * X; X[:4] * W; X[:4] * X[4:8].T
X ** 2; X / 2; X / D; X + X; X - X[::-1]; -X; abs(-X); X > 0.5; np.sqrt(X); np.multiply(X, X); da.multiply(X, X)
X.T; X.T.T * X; np.transpose(X); X[3]; X[-1]; X[:, 2]; X[3, 1]; X[2:9, 1:3]; X[::2]; X[[7, 1, 2]]; X[:, [3, 0]]
X[D[:, 0] > 1.5]; X[3:3]; X[5:6] * 2; X.astype("float32") ** 2; X.copy() ** 2; np.asarray(X)
X[..., 1]; np.concatenate([X, X]) ** 2; pickle.loads(pickle.dumps(X)) ** 2
"""
REFUSED = "X + 1; X == 0; np.exp(X); X + D; X / X; X.max(); X.std(0); np.var(X); X[None]; X * X[:1]; np.add.reduce(X)"


def lazy(rows):
    matrix = sparse.csr_matrix(DENSE)
    return to_dask(as_blocks(matrix, rows), matrix[:0], "terms")


def in_memory(result):
    result = result.compute(scheduler="sync") if isinstance(result, da.Array) else result
    return result.toarray() if sparse.issparse(result) else result


@pytest.mark.parametrize("rows", [(4, 4, 4), (12,), (5, 1, 6)], ids=["square", "one", "uneven"])
def test_results_are_those_of_numpy(rows):
    wrong = []
    for expression in RIGHT.strip().replace("\n", "; ").split("; "):
        expected = in_memory(eval(expression, {**NAMES, "X": DENSE}))
        try:
            np.testing.assert_allclose(
                in_memory(eval(expression, {**NAMES, "X": lazy(rows)})), expected, 1e-6, strict=True
            )
        except Exception as error:
            wrong.append(f"{expression}: {error!r:.150}")
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize("expression", REFUSED.split("; "))
def test_the_rest_is_refused(expression):
    with pytest.raises(TypeError, match="Use map_blocks"):
        in_memory(eval(expression, {**NAMES, "X": lazy((4, 4, 4))}))


def test_blocks_stay_scipy_matrices_and_derived_arrays_stay_right():
    X = lazy((4, 4, 4))
    assert type(X.compute()) is sparse.csr_matrix
    np.testing.assert_allclose(X.map_blocks(lambda block: block.toarray(), meta=DENSE[:0]).compute(), DENSE)
    for derived in (X.persist(), X.rechunk({0: 4}), X.rechunk((2, 2)), X.map_blocks(lambda block: block)):
        np.testing.assert_allclose(in_memory(derived * derived), DENSE**2)
    np.testing.assert_allclose(in_memory(X.blocks[1] * X.blocks[1]), DENSE[4:8] ** 2)
