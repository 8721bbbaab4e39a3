import dask.array as da
import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA

from scalecat import RandomizedPCA, Tfidf
from scalecat.linalg.products import Panels, times, transposed_times
from tests.synthetic import in_blocks


@pytest.fixture(scope="module")
def X(topics):
    return Tfidf().fit_transform(topics.texts)


@pytest.mark.parametrize("width", [1, 32, 45])
def test_panel_products_equal_scipy(X, width):
    W = np.random.default_rng(0).random((X.shape[1], width), np.float32)
    product = times(X, Panels.of(W))
    np.testing.assert_allclose(product.dense(), X @ W, rtol=1e-5)
    np.testing.assert_allclose(transposed_times(X, product).dense(), X.T @ (X @ W), rtol=1e-4)


@pytest.mark.parametrize("form", ["sparse", "dense", "blocks"])
def test_spans_what_dense_pca_spans(X, form):
    exact = PCA(5, svd_solver="full").fit(X.toarray().astype(float))
    given = {"sparse": X, "dense": X.toarray(), "blocks": in_blocks(X, 70)}[form]
    ours = RandomizedPCA(5, n_passes=12).fit(given)
    assert subspace_angles(ours.components_.T, exact.components_.T).max() < 0.01
    np.testing.assert_allclose(ours.explained_variance_, exact.explained_variance_, rtol=1e-3)
    np.testing.assert_allclose(ours.explained_variance_ratio_, exact.explained_variance_ratio_, rtol=1e-3)
    np.testing.assert_allclose(np.asarray(ours.transform(given)), exact.transform(X.toarray()), atol=5e-3)


def test_default_passes_on_real_text(shared):
    X = Tfidf(min_df=2).fit_transform(shared.SPLITS["r8"](0).texts)
    exact = PCA(100, svd_solver="arpack", random_state=0).fit(X).explained_variance_.sum()
    assert RandomizedPCA(100).fit_transform(X).var(axis=0, ddof=1).sum() > 0.985 * exact


def test_block_size_changes_only_rounding(X):
    whole, blocked = (RandomizedPCA(5).fit(given).components_ for given in (X, in_blocks(X, 33)))
    np.testing.assert_allclose(whole, blocked, atol=1e-3)


def test_square_blocks_and_lazy_output():
    X = sparse.random(80, 40, density=0.3, format="csr", random_state=0)
    reduced = RandomizedPCA(3).fit_transform(in_blocks(X, 40))
    assert isinstance(reduced, da.Array)
    np.testing.assert_allclose(reduced.compute(), PCA(3).fit_transform(X.toarray()), atol=1e-8)


@pytest.mark.parametrize(("rows", "columns", "dims"), [(6, 500, 5), (50, 4, 4)])
@pytest.mark.filterwarnings("ignore::scalecat.ScalecatWarning")
def test_fewer_rows_or_columns_than_asked_for(rows, columns, dims):
    X = np.random.default_rng(0).random((rows, columns))
    np.testing.assert_allclose(RandomizedPCA(100).fit_transform(X), PCA(dims).fit_transform(X), atol=1e-8)


@pytest.mark.parametrize("form", ["sparse", "dense", "blocks"])
def test_a_sample_finds_the_basis_and_all_rows_give_the_figures(form):
    """The topics alternate, so a sample of every fourth row would see only one of them."""
    generator = np.random.default_rng(0)
    topics = sparse.random(4, 300, 0.1, random_state=0).toarray()[np.arange(2000) % 4]
    X = topics + sparse.random(2000, 300, 0.02, random_state=1).toarray() * generator.random((2000, 1))
    given = {"sparse": sparse.csr_matrix(X), "dense": X, "blocks": in_blocks(sparse.csr_matrix(X), 70)}[form]
    ours, exact = RandomizedPCA(3, sample_size=500).fit(given), PCA(3, svd_solver="full").fit(X)
    assert subspace_angles(ours.components_.T, exact.components_.T).max() < 0.05
    np.testing.assert_allclose(ours.mean_, exact.mean_, atol=1e-12)
    np.testing.assert_allclose(
        ours.explained_variance_, ((X - X.mean(axis=0)) @ ours.components_.T).var(axis=0, ddof=1)
    )
    np.testing.assert_allclose(ours.components_, RandomizedPCA(3, sample_size=500).fit(X).components_, atol=1e-6)
    assert not np.allclose(ours.components_, RandomizedPCA(3).fit(X).components_, atol=1e-6)
