"""What a fitted categoriser finds in a pile: documents to label, members of one class, and themes."""

from typing import Any

import pyarrow as pa
from sklearn.utils.validation import check_is_fitted

from scalecat.api.predicting import Predicting, records_of
from scalecat.errors import ScalecatError
from scalecat.features.texts import Texts
from scalecat.reduce.local_pca import LocalPCA
from scalecat.runtime.passes import map_blocks
from scalecat.scored.members import Members
from scalecat.scored.needle import class_code, likeliest_members
from scalecat.scored.suggest import suggest_among
from scalecat.scored.theme_sheet import with_typical_documents
from scalecat.scored.themes import leftover_themes
from scalecat.store.declared import Summary


class Exploring(Predicting):
    """The part of `Categorizer` that searches a pile."""

    def suggest(self, X: Any, n: int = 20, for_class: object = None, themes: list[Summary] | None = None) -> pa.Table:
        """The `n` documents most worth labelling: the model is unsure of them, and none repeats another.

        The columns are id (for a list, the position), text, an empty label, suggested and confidence.
        With `for_class`, they are the likeliest members of that class instead, the likeliest first.
        With `other`, a few are typical of the largest themes; give `themes(X)` if you have it, to save a pass.
        """
        with self._documents(X, use_labels=True) as documents:
            views, records, known = self.views(documents), records_of(documents), self.labelled_hashes_
            if for_class is not None:
                return likeliest_members(views, records, self.learner_, known, n, for_class)
            sheet = suggest_among(views, records, self.learner_, known, n)
            themes, texts = self.themes(documents) if themes is None else themes, Texts.strings_of(documents)
            return with_typical_documents(sheet, n, themes, texts, records, known, self.block_scorer(), self.classes_)

    def members(self, X: Any, label: object, min_confidence: float | None = None) -> pa.Table:
        """Id, label and probability of the documents of one class, in input order.

        With `min_confidence`, those whose probability of it is at least that, even where another class is likelier.
        """
        with self._documents(X) as documents:
            code, names = class_code(self.classes_, label), list(map(str, self.classes_))
            members = Members(self.learner_.block_scorer(), names, code, min_confidence, self.learner_.multi_label)
            self._check_input(documents)
            return pa.concat_tables(map_blocks("predict", members, [self.views(documents), records_of(documents)]))

    def themes(self, X: Any) -> list[Summary]:
        """Groups among the documents predicted as `other`, the largest first: their size, terms and examples."""
        if self.other is None:
            return []
        with self._documents(X) as documents:
            score, code = self.learner_.block_scorer(), class_code(self.classes_, self.other)
            views, records = self.views(documents), records_of(documents)
            return leftover_themes(views, records, score, len(self.classes_), code, self.tfidf_.terms_)

    def term_clusters(self) -> list[list[str]]:
        """Each cluster's terms, the most frequent first, if the reduction is local PCA."""
        check_is_fitted(self)
        if not isinstance(self.learner_.reducer_, LocalPCA):
            raise ScalecatError("Only local PCA clusters the terms. Train with --reduce local-pca.")
        return self.learner_.reducer_.cluster_terms(self.tfidf_.terms_)
