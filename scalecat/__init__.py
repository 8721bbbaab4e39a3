"""Categorise very large text corpora from very few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

# Resolved on first use, so that `scalecat --help` does not wait for scikit-learn and Dask.
_HOMES = {
    "Categorizer": "scalecat.api.categorizer",
    "CosineKNN": "scalecat.learn.knn",
    "Counts": "scalecat.report.counts",
    "DocumentFrequency": "scalecat.reduce.document_frequency",
    "Encoder": "scalecat.embed.encoder",
    "Evaluation": "scalecat.report.evaluation",
    "KernelPCA": "scalecat.reduce.kernel_pca",
    "LabelledKFold": "scalecat.api.splitting",
    "LabelsOnly": "scalecat.learn.linear",
    "LocalPCA": "scalecat.reduce.local_pca",
    "MultiLabelSequel": "scalecat.learn.sequel",
    "PaperSequel": "scalecat.learn.sequel_paper",
    "PredictionColumn": "scalecat.api.measuring",
    "RandomizedPCA": "scalecat.reduce.pca",
    "ScalecatError": "scalecat.errors",
    "ScalecatWarning": "scalecat.errors",
    "Sequel": "scalecat.learn.sequel",
    "Tfidf": "scalecat.text.tfidf",
    "Themes": "scalecat.api.themes",
    "Trimmer": "scalecat.text.trimming",
    "Workspace": "scalecat.runtime.workspace",
}
__all__ = list(_HOMES)

if TYPE_CHECKING:
    from scalecat.api.categorizer import Categorizer as Categorizer
    from scalecat.api.measuring import PredictionColumn as PredictionColumn
    from scalecat.api.splitting import LabelledKFold as LabelledKFold
    from scalecat.api.themes import Themes as Themes
    from scalecat.embed.encoder import Encoder as Encoder
    from scalecat.errors import ScalecatError as ScalecatError
    from scalecat.errors import ScalecatWarning as ScalecatWarning
    from scalecat.learn.knn import CosineKNN as CosineKNN
    from scalecat.learn.linear import LabelsOnly as LabelsOnly
    from scalecat.learn.sequel import MultiLabelSequel as MultiLabelSequel
    from scalecat.learn.sequel import Sequel as Sequel
    from scalecat.learn.sequel_paper import PaperSequel as PaperSequel
    from scalecat.reduce.document_frequency import DocumentFrequency as DocumentFrequency
    from scalecat.reduce.kernel_pca import KernelPCA as KernelPCA
    from scalecat.reduce.local_pca import LocalPCA as LocalPCA
    from scalecat.reduce.pca import RandomizedPCA as RandomizedPCA
    from scalecat.report.counts import Counts as Counts
    from scalecat.report.evaluation import Evaluation as Evaluation
    from scalecat.runtime.workspace import Workspace as Workspace
    from scalecat.text.tfidf import Tfidf as Tfidf
    from scalecat.text.trimming import Trimmer as Trimmer


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scalecat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
