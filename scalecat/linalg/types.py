"""The kinds of block that the kernels take."""

from typing import TypeAlias

import numpy as np
from scipy import sparse

Block: TypeAlias = np.ndarray | sparse.csr_matrix  # a row per document
