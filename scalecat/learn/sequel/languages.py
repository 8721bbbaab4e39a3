"""A multilingual encoder's vectors tell a text's language too. The rounds would learn that as if it were a class."""

from dataclasses import replace

import numpy as np

from scalecat.features.views import EMBEDDED
from scalecat.learn.sequel import constants
from scalecat.learn.sequel.evidence import Evidence
from scalecat.learn.sequel.stage import Stage


def _language_axes(foreign: np.ndarray, home: np.ndarray) -> np.ndarray:
    """Where foreign texts differ most from the nearest text in the labels' language, which says much the same.

    The languages' own means would not do: they also differ by the classes that are common in each.
    """
    from sklearn.metrics import pairwise_distances_argmin  # slow to import, and seldom needed

    gaps = foreign - home[pairwise_distances_argmin(foreign, home)]
    return np.linalg.svd(gaps, full_matrices=False)[2][: constants.LANGUAGE_AXES]


def _without(vectors: np.ndarray, axes: np.ndarray) -> np.ndarray:
    return (vectors - vectors @ axes.T @ axes).astype(np.float32)


def across_languages(evidence: Evidence, is_foreign: np.ndarray) -> Evidence:
    """The evidence with the foreign rows of its sample marked, and with vectors that do not tell the language."""
    if not is_foreign.any():
        return evidence
    labelled, sample = evidence.labelled[EMBEDDED], evidence.sample[EMBEDDED]
    axes = _language_axes(sample[is_foreign], np.vstack([labelled, sample[~is_foreign]]))
    return replace(
        evidence,
        labelled=evidence.labelled.plus(EMBEDDED, _without(labelled, axes)),
        sample=evidence.sample.plus(EMBEDDED, _without(sample, axes)),
        names={view: _without(names, axes) for view, names in evidence.names.items()},
        foreign_rows=np.flatnonzero(is_foreign),
        language_axes=axes,
    )


def blind_to_language(stage: Stage, evidence: Evidence) -> Stage:
    """New documents keep their whole vectors, so a stage must put no weight on the axes that the evidence lacks.

    The experts' weights are sums of the evidence's rows, and have none there. The gate's weights are not.
    """
    if evidence.language_axes is None or EMBEDDED not in stage.weights:
        return stage
    weights = _without(np.asarray(stage.weights[EMBEDDED]).T, evidence.language_axes).T
    return replace(stage, weights={**stage.weights, EMBEDDED: np.ascontiguousarray(weights)})
