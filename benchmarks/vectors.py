"""An encoder's vectors kept on disk, so that accuracy benchmarks read each text once. Nothing timed uses this."""

import pickle
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from unittest.mock import patch

import numpy as np

from benchmarks.corpora import CACHE
from scalecat import Encoder


@contextmanager
def remembered_vectors() -> Iterator[None]:
    """It holds for work in this process, so there must be no cluster."""
    encode, known = Encoder.encode, dict[str, dict[str, np.ndarray]]()

    def once(encoder: Encoder, texts: Sequence[str], *more: bool, **named: bool) -> np.ndarray:
        folder = CACHE / "vectors" / encoder.key
        if encoder.key not in known:
            folder.mkdir(parents=True, exist_ok=True)
            parts = (pickle.loads(path.read_bytes()) for path in folder.glob("*.pickle"))
            known[encoder.key] = {text: vector for part in parts for text, vector in part.items()}
        own, texts = known[encoder.key], [text.strip() for text in texts]
        if missing := sorted(set(texts) - own.keys()):
            own.update(new := dict(zip(missing, encode(encoder, missing, True))))
            (draft := folder / f"{uuid.uuid4().hex}.draft").write_bytes(pickle.dumps(new))
            draft.rename(draft.with_suffix(".pickle"))
        return np.array([own[text] for text in texts], np.float32).reshape(-1, encoder.dims)

    with patch.object(Encoder, "encode", once):
        yield
