import re
import unicodedata
from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pytest
import Stemmer
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from scalecat import ScalecatError, Tfidf, Workspace
from scalecat.runtime.tally import tally
from scalecat.text.documents import text_blocks
from scalecat.text.tokenizer import Tokenizer
from tests.synthetic import in_blocks

PROSE = [
    "The runners were RUNNING, and the runner ran_fast in 2024.",
    "",
    "Ärger über Brücken; ΑΘΗΝΑ και Москва. A b c!",
    "internationalisation xinternationalisation yinternationalisation internationalisation",
]


def tokens(text, **settings):
    numbers, _, terms = Tokenizer(**settings)(pa.array([text]))
    return terms.take(numbers).to_pylist()


def assert_like(ours, peer, texts):
    X, expected = ours.fit_transform(texts), peer.fit_transform(texts)
    assert sorted(ours.terms_) == sorted(peer.vocabulary_)
    order = [peer.vocabulary_[term] for term in ours.terms_]
    np.testing.assert_allclose(X.toarray(), expected[:, order].toarray(), atol=1e-6)
    new = ["the runner of Москва and w1 w2", "nothing known"]
    np.testing.assert_allclose(ours.transform(new).toarray(), peer.transform(new)[:, order].toarray(), atol=1e-6)


@pytest.mark.parametrize("ngrams", [1, 2, 3])
@pytest.mark.parametrize(("sublinear", "min_df", "stop"), [(True, 1, None), (False, 2, "english")])
def test_tfidf_equals_scikit_learn(topics, ngrams, sublinear, min_df, stop):
    ours = Tfidf(min_df=min_df, ngrams=ngrams, stop_words=stop, sublinear_tf=sublinear)
    peer = TfidfVectorizer(min_df=min_df, ngram_range=(1, ngrams), stop_words=stop, sublinear_tf=sublinear)
    assert_like(ours, peer, [*PROSE, *topics.texts[:60]])


def test_stems_are_porters():
    stem = Stemmer.Stemmer("porter").stemWords
    peer = TfidfVectorizer(analyzer=lambda text: stem(re.findall(r"\w\w+", text.lower())), sublinear_tf=True)
    assert_like(Tfidf(stem=True), peer, PROSE)


@given(st.text("abZ09_ .-\n\x00éÉßжЖ—😀$+#", max_size=200))
def test_words_are_those_of_the_usual_pattern(text):
    assert tokens(text, version=1) == re.findall(r"\w\w+", text.lower())
    assert tokens(text) == re.findall(r"\w\w+|[a-z]\+\+|[a-z]#(?![a-z])|[😀$]", text.lower().replace("ß", "ss"))


def test_marks_stay_in_their_words():
    assert tokens("हिन्दी भाषा, తెలుగు") == ["हिन्दी", "भाषा", "తెలుగు"]


def test_composed_and_decomposed_forms_agree():
    assert tokens("Cafe\u0301 ｆｕｌｌ") == tokens("caf\u00e9 full") == ["café", "full"]


def test_more_distinct_words_than_the_first_table_holds():
    words = [f"w{i}" for i in range(150_000)]
    assert tokens(" ".join(words)) == words


def test_vocabulary_is_exact_when_terms_outnumber_the_budget(topics, monkeypatch):
    monkeypatch.setattr("scalecat.text.tfidf.tally", partial(tally, budget=64))
    tfidf = Tfidf(max_terms=100).fit(text_blocks(topics.texts, block_size=20_000))
    expected = Counter(word for text in topics.texts for word in set(text.split()))
    assert tfidf.document_frequency_.tolist() == [count for _, count in expected.most_common(100)]
    assert [expected[term] for term in tfidf.terms_] == tfidf.document_frequency_.tolist()


@pytest.mark.parametrize("rows", [37, 250, (0, 600, 0)])
def test_block_size_changes_nothing(topics, rows, tmp_path):
    whole = Tfidf(max_terms=300, min_df=2)
    expected = whole.fit_transform(topics.texts)
    with Workspace(tmp_path):
        blocked = Tfidf(max_terms=300, min_df=2)
        X = blocked.fit_transform(in_blocks(topics.texts, rows))
        assert sparse.issparse(X.blocks[0].compute())
        np.testing.assert_array_equal(X.compute().toarray(), expected.toarray())
    assert blocked.terms_.tolist() == whole.terms_.tolist()
    assert list(tmp_path.iterdir()) == []


def test_no_usable_term():
    with pytest.raises(ScalecatError, match="no usable term"):
        Tfidf().fit(["", "? !"])


def test_unspaced_scripts_become_character_ngrams():
    assert tokens("iPhone手机12") == ["iphone", "手", "机", "_手", "手机", "机_", "_手机", "手机_", "12"]
    assert tokens(unicodedata.normalize("NFD", "영화가 がっこう")) == tokens("영화가 がっこう")
    assert {"영화"} <= set(tokens("영화가")) & set(tokens("영화는"))
