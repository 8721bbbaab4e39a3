"""The labels that were given, and the rows of the features that they belong to."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scalecat.features.distinct import first_rows
from scalecat.features.fitting import Features
from scalecat.features.texts import Texts
from scalecat.learn.labels import Label, Labels, Targets, encode_labels, find_labels
from scalecat.runtime.passes import take_rows
from scalecat.sources.corpus import Corpus
from scalecat.store.declared import Summary
from scalecat.text.documents import Documents


@dataclass(frozen=True)
class GivenLabels:
    labels: Labels  # by row of the documents
    ids: np.ndarray  # of the labelled documents, or else their positions
    hashes: np.ndarray  # of their texts

    @classmethod
    def of(
        cls, documents: Corpus | Documents, y: Targets, sources: list[Texts], extra: Sequence[Label] = ()
    ) -> "GivenLabels":
        """`sources` are the texts of `documents`. A corpus brings its own `y`. The `extra` classes need no label."""
        if not isinstance(documents, Corpus):
            (texts,) = sources
            labels = find_labels(np.full(len(texts), None) if y is None and len(extra) > 1 else y, len(texts), extra)
            return cls(labels, labels.rows, *take_rows("labels", [texts.hashes], labels.rows))
        if y is not None:
            labels = find_labels(y, len(documents), extra)
            return cls(labels, *take_rows("labels", [documents.values(c) for c in ("id", "text_hash")], labels.rows))
        rows, ids, hashes, names = (documents.labels()[c].to_numpy() for c in ("row", "id", "text_hash", "label"))
        return cls(encode_labels(len(documents), rows, names, extra), ids, hashes)

    def laid_over(self, features: Features) -> tuple[Labels, np.ndarray]:
        """The labels by row of the features, and the position of each among those given.

        A text that was given the same label several times has it once.
        """
        pairs = np.column_stack([first_rows("labels", features.hashes, self.hashes), self.labels.codes])
        pairs, positions = np.unique(pairs, axis=0, return_index=True)
        return Labels(sum(features.hashes.rows), pairs[:, 0], pairs[:, 1], self.labels.classes), positions

    def suspect(self, position: int, suggested: int, confidence: float) -> Summary:
        """What the summary says of a label that looks wrong."""
        return {
            "id": str(self.ids[position]),
            "row": int(self.labels.rows[position]),
            "label": str(self.labels.classes[self.labels.codes[position]]),
            "suggested": str(self.labels.classes[suggested]),
            "confidence": confidence,
        }
