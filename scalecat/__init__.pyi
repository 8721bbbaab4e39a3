from .api.categorizer import Categorizer as Categorizer
from .api.measuring import PredictionColumn as PredictionColumn
from .api.splitting import LabelledKFold as LabelledKFold
from .api.starting import Themes as Themes
from .embed.encoder import Encoder as Encoder
from .errors import ScalecatError as ScalecatError
from .errors import ScalecatWarning as ScalecatWarning
from .learn.knn import CosineKNN as CosineKNN
from .learn.linear import LabelsOnly as LabelsOnly
from .learn.sequel import MultiLabelSequel as MultiLabelSequel
from .learn.sequel import Sequel as Sequel
from .learn.sequel_paper import PaperSequel as PaperSequel
from .reduce.document_frequency import DocumentFrequency as DocumentFrequency
from .reduce.kernel_pca import KernelPCA as KernelPCA
from .reduce.local_pca import LocalPCA as LocalPCA
from .reduce.pca import RandomizedPCA as RandomizedPCA
from .report.counts import Counts as Counts
from .report.evaluation import Evaluation as Evaluation
from .runtime.workspace import Workspace as Workspace
from .text.tfidf import Tfidf as Tfidf
from .text.trimming import Trimmer as Trimmer

__version__: str
