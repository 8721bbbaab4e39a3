import anndata.io
import dask_ml.model_selection
import numpy as np
import pytest
import zarr
from dask_ml.wrappers import ParallelPostFit
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import scalecat
from scalecat import Categorizer, CosineKNN, RandomizedPCA, Tfidf, Workspace
from tests.synthetic import in_blocks

ESTIMATORS = [
    *(RandomizedPCA(2), scalecat.DocumentFrequency(2), scalecat.KernelPCA(2), scalecat.KernelPCA(2, solver="nystrom")),
    *(scalecat.LocalPCA(2), scalecat.Sequel(), scalecat.PaperSequel(), CosineKNN(n_neighbors=5), scalecat.LabelsOnly()),
    *(Tfidf(), Categorizer()),
]


def exceptions(estimator):
    return {"check_classifiers_classes": "it uses -1 as a class, and -1 means unlabeled"}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=exceptions)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("search", [GridSearchCV, dask_ml.model_selection.GridSearchCV])
def test_a_pipeline_in_a_grid_search(topics, search):
    pipeline = make_pipeline(Tfidf(), RandomizedPCA(), CosineKNN(n_neighbors=5))
    found = search(pipeline, {"randomizedpca__n_components": [1, 5]}, cv=2).fit(topics.texts, topics.labels)
    assert found.best_params_ == {"randomizedpca__n_components": 5}
    assert found.best_estimator_[:-1].get_feature_names_out().tolist() == [f"randomizedpca{i}" for i in range(5)]


def test_the_categorizer_in_a_grid_search(topics):
    found = GridSearchCV(clone(Categorizer("knn", neighbors=5)), {"dims": [1, 5]}, cv=2)
    assert found.fit(list(topics.texts), topics.labels).best_params_ == {"dims": 5}


def test_minus_one_is_unlabeled(topics, model):
    y = np.array([-1 if label is None else int(label[-1]) for label in topics.draw(12, seed=0)])
    predicted = Categorizer(dims=10).fit(topics.texts, y).predict(topics.test_texts)
    assert (
        predicted.dtype.kind == "i" and model.classes_[predicted].tolist() == model.predict(topics.test_texts).tolist()
    )


def test_parallel_post_fit_on_a_cluster(topics, model, client):
    X = model.tfidf_.transform(topics.test_texts)
    wrapped = ParallelPostFit(model.learner_, predict_meta=np.array([], object))
    assert wrapped.predict(in_blocks(X, 30)).compute().tolist() == model.learner_.predict(X).tolist()


def test_anndata_reads_a_stored_block(topics, tmp_path):
    with Workspace(tmp_path):
        X = Tfidf().fit_transform(in_blocks(topics.texts, 400))
        (stored,) = tmp_path.glob("*/tf-idf*/1")
        assert (anndata.io.read_elem(zarr.open_group(stored, mode="r")) != X.blocks[1].compute()).nnz == 0
