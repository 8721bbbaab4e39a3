"""The encoder, with the real default model. The hubs that fail here are servers of our own, on loopback."""

import multiprocessing
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import numpy as np
import pytest
from dask.base import tokenize
from tokenizers import Tokenizer

from scalecat import Encoder, ScalecatError
from scalecat.embed import defaults, loading
from scalecat.embed.defaults import DEFAULTS, E5, MINILM, MULTILINGUAL
from scalecat.embed.encoder import MAX_TOKENS
from scalecat.embed.loading import find_encoder
from scalecat.store.state import read_state, write_state
from tests import synthetic
from tests.embed.files import INT8_GRAPH, ONNX_NAME, ONNX_REVISION, fetched, pinned_contents, write_folder
from tests.fixtures.tiny_encoder import write_encoder

TEXTS = ["Where is my new card?", "How do I reset my PIN?", "The film was dull.", "The film was fun.", "", "ok " * 126]
KOREAN = ["정말 재미있는 영화였어요", "배우들의 연기가 아쉽고 줄거리도 지루했다", "카드를 잃어버렸는데 어떻게 하나요?"]
KNOWN = {
    "queries": ["why was my top-up reverted?", "set an alarm for 6am", "order 58213-XK hasn't arrived"],
    "titles": ["How to use LINQ GroupBy in C#?", "Hibernate: lazy loading of a @OneToMany", "svn merge --reintegrate"],
    "sms": ["ok lar, c u l8r at hme", "WINNER!! Txt CLAIM to 81010 now", "im gonna b late sry"],
    "tweets": ["@sam_k92 sooo good 😂😂 #MondayMotivation https://example.org/a8Zq", "cant believe it lol 👍"],
    "medical": ["Thrombocytopenia and hepatotoxicity were assessed in patients with myocardial infarction."],
}
UNKNOWN = {
    "korean": KOREAN,
    "russian": ["Где моя новая карта?", "Фильм оказался скучным и слишком длинным"],
    "chinese": ["我的新卡在哪里？", "这部电影非常无聊，浪费时间"],
    "arabic": ["أين بطاقتي الجديدة؟", "كان الفيلم مملا وطويلا جدا"],
    "made up": synthetic.topics(40).texts,
    "nothing": [],
}
FOREIGN = [
    *(text for kind in ("korean", "russian", "chinese", "arabic") for text in UNKNOWN[kind]),
    "wo ist meine neue karte",
    "WO IST MEINE NEUE KARTE",
    "Où est ma nouvelle carte ?",
    "no puedo pagar con mi tarjeta",
]


@pytest.fixture(scope="module")
def contents():
    return {file: fetched(ONNX_NAME, ONNX_REVISION, file).read_bytes() for file in (INT8_GRAPH, loading.TOKENIZER)}


@pytest.fixture(scope="module")
def minilm_contents():
    return pinned_contents(MINILM)


@pytest.fixture(scope="module")
def encoder(minilm_contents):
    return find_encoder(MINILM.name)


@pytest.fixture(scope="module")
def token_vectors(contents):
    """The oracle: the float32 model on one padded batch."""
    import onnxruntime

    tokenizer = Tokenizer.from_buffer(contents[loading.TOKENIZER])
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(TEXTS)
    ids, mask = np.array([e.ids for e in encoded]), np.array([e.attention_mask for e in encoded])
    session = onnxruntime.InferenceSession(
        fetched(ONNX_NAME, ONNX_REVISION, "onnx/model.onnx"), providers=["CPUExecutionProvider"]
    )
    tokens = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
    return [row[:length] for row, length in zip(tokens, mask.sum(axis=1))]


def cosines(vectors, expected):
    return (vectors * expected).sum(axis=1) / np.linalg.norm(expected, axis=1)


def test_vectors_match_the_float32_model(encoder, token_vectors):
    vectors = encoder.encode(TEXTS)
    assert (vectors.dtype, vectors.shape) == (np.float32, (len(TEXTS), encoder.dims))
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert cosines(vectors, [tokens.mean(axis=0) for tokens in token_vectors]).min() > 0.97
    assert encoder.lengths(TEXTS).tolist() == [len(tokens) for tokens in token_vectors]
    np.testing.assert_array_equal(vectors, encoder.encode(TEXTS))


def test_a_vector_depends_on_its_text_alone(encoder):
    with ThreadPoolExecutor(3) as threads:
        alone = list(threads.map(lambda text: encoder.encode([text])[0], TEXTS))
    np.testing.assert_array_equal(encoder.encode(TEXTS), alone)


def test_odd_input(encoder):
    assert encoder.encode([]).shape == (0, 384) and encoder.lengths([]).shape == (0,)
    assert np.isfinite(encoder.encode(["\ud83d", "\0", "x" * 10**7])).all()
    np.testing.assert_array_equal(encoder.encode([" " * 5000 + "card"]), encoder.encode(["card"]))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_encodes_quietly(encoder, capfd):
    expected = encoder.encode(TEXTS)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(encoder.encode, [TEXTS]).get(60), expected)
    assert capfd.readouterr() == ("", "")


def test_it_is_stored_whole(encoder, tmp_path, monkeypatch):
    expected = encoder.encode(TEXTS)
    write_state(str(tmp_path / "state"), encoder)
    for copy in (read_state(str(tmp_path / "state")), pickle.loads(pickle.dumps(encoder))):
        monkeypatch.setattr("scalecat.embed.encoder._sessions", {})
        monkeypatch.setattr("scalecat.embed.encoder._tokenizers", {})
        assert (type(copy), copy.name, tokenize(copy)) == (Encoder, MINILM.name, tokenize(encoder))
        np.testing.assert_array_equal(copy.encode(TEXTS), expected)


@pytest.mark.parametrize("kind", [*KNOWN, *UNKNOWN])
def test_which_languages_it_knows(encoder, kind):
    assert encoder.knows((KNOWN | UNKNOWN)[kind]) is (kind in KNOWN)


@pytest.mark.parametrize("kind", KNOWN)
def test_english_of_any_kind_is_not_foreign(encoder, kind):
    assert encoder.unknown_share(KNOWN[kind]) == 0


@pytest.mark.parametrize("text", FOREIGN)
def test_one_short_text_shows_its_language(encoder, text):
    assert encoder.unknown_share([text, *KNOWN["queries"]]) == 0.25


def test_answers_of_one_rare_word_are_not_foreign(encoder):
    assert encoder.unknown_share(["pie", "scooter", "minivan", "pancake"]) == 0


def test_codes_are_in_no_language(encoder):
    codes = ["58213-XK 0x7f3a", "4711 0815", "", "\ud83d"]
    assert (encoder.unknown_share(codes), encoder.unknown_share([]), encoder.knows(codes)) == (0, 0, False)


def test_which_corpora_it_knows(encoder, shared):
    english = [shared.banking().texts, shared.titles()[0], shared.messages()[0]]
    assert [encoder.knows(texts) for texts in english] == [True] * 3
    assert not encoder.knows(shared.korean_reviews()[0])
    assert max(encoder.unknown_share(texts[:: len(texts) // 500]) for texts in english) < 0.04
    assert encoder.unknown_share(shared.korean_reviews()[0][:500]) > 0.9


def test_a_folder_gives_its_model(encoder, minilm_contents, tmp_path):
    found = find_encoder(write_folder(tmp_path / "mini", minilm_contents))
    assert (found.name, found.key, found.dims) == ("mini", encoder.key, 384)


def test_e5_gets_its_prompt_by_name_and_from_a_folder(tmp_path):
    copied, named = find_encoder(write_folder(tmp_path, pinned_contents(E5))), find_encoder(E5.name)
    assert (named.prompt, named.cost, copied.key, copied.cost) == ("query: ", 2, named.key, 2)


@pytest.mark.parametrize("config", [{"pooling_mode_cls_token": True}, {"pooling_mode": "cls"}])
def test_a_folder_on_any_file_system_sets_the_pooling(encoder, contents, token_vectors, config):
    found = find_encoder(write_folder("memory://encoders/first", contents | {"1_Pooling/config.json": config}))
    fsspec.filesystem("memory").rm("/encoders", recursive=True)
    assert found.name == "first" and found.key != encoder.key
    assert cosines(found.encode(TEXTS), [tokens[0] for tokens in token_vectors]).min() > 0.97


@pytest.mark.parametrize(
    "change, message",
    [
        ({"tokenizer.json": None}, "no tokenizer.json"),
        ({"tokenizer.json": b"{"}, "Tokenizer"),
        ({INT8_GRAPH: b"not a graph"}, "INVALID_PROTOBUF"),
        ({INT8_GRAPH: None, "pytorch_model.bin": b""}, "pickled ones are not read"),
        ({INT8_GRAPH: None, "model.safetensors": b""}, r"scalecat\[sentence-transformers\]"),
        ({"modules.json": [{"type": "custom.Transformer", "path": ""}]}, "custom.Transformer"),
        ({"modules.json": [{"type": "sentence_transformers.models.Dense", "path": "2"}]}, "usable ONNX"),
    ],
)
def test_a_bad_folder_is_one_error(contents, tmp_path, monkeypatch, capfd, change, message):
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    write_folder(tmp_path, {file: content for file, content in (contents | change).items() if content is not None})
    with pytest.raises(ScalecatError, match=f"{tmp_path}.*{message}"):
        find_encoder(tmp_path)
    assert capfd.readouterr() == ("", "")


def test_a_path_that_is_no_folder_is_not_looked_up(tmp_path, monkeypatch):
    monkeypatch.delattr("scalecat.embed.loading.hub_answers")
    for choice, message in [(str(tmp_path / "absent"), "no such folder"), (__file__, "is a file")]:
        with pytest.raises(ScalecatError, match=message):
            find_encoder(choice)


@contextmanager
def serving(files, delay=0.0, refusal=404):
    """A hub that takes `delay` seconds over each file. Yields its address and the requests that it got."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            content = files.get(self.path.partition(f"{MINILM.revision}/")[2])
            if content and self.command == "HEAD" and self.path.endswith(".safetensors"):
                time.sleep(delay)
            self.send_response(200 if content else refusal)
            self.send_header("X-Repo-Commit", MINILM.revision)
            self.send_header("ETag", f'"{len(content or b"")}"')
            self.send_header("Content-Length", str(len(content or b"")))
            self.end_headers()
            return content or b""

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


PROGRAM = """
import sys
from scalecat import ScalecatError
from scalecat.embed import defaults, loading
defaults.PATIENCE = 1.0
for choice in sys.argv[1:]:
    try:
        print(loading.find_encoder(choice))
    except ScalecatError as error:
        print(error)
"""


def find_elsewhere(endpoint, home, *choices):
    """In a new process, because the hub's client reads its settings when it is imported."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": endpoint, "HF_HOME": str(home), "HF_HUB_ETAG_TIMEOUT": "1500000000"}
    environment |= {"no_proxy": "127.0.0.1"}
    command = [sys.executable, "-c", PROGRAM, *choices]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=True)
    return done.stdout.splitlines(), done.stderr


@pytest.mark.parametrize("hangs", [False, True])
def test_without_a_network_auto_warns_once_and_a_name_fails(tmp_path, hangs):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if hangs:
            silent.listen()
        endpoint = f"http://127.0.0.1:{silent.getsockname()[1]}"
        lines, err = find_elsewhere(endpoint, tmp_path, "auto", "auto", MINILM.name, "some/model")
    assert lines[:2] == ["None", "None"] and err.count("ScalecatWarning") == 1
    assert ["the hub does not answer" in line for line in lines[2:]] == [True, True]


@pytest.mark.slow
def test_a_slow_hub_is_waited_for_and_then_not_needed(minilm_contents, tmp_path):
    found = ["None", f"Encoder({MINILM.name!r}, dims=384)"]
    announced = f"Downloading the encoder {MINILM.name} (91 MB), once.\n"
    with serving(minilm_contents, delay=2.0) as (endpoint, requests):
        assert find_elsewhere(endpoint, tmp_path, "none", "auto") == (found, announced)
        requests.clear()
        assert find_elsewhere(endpoint, tmp_path, "none", "auto") == (found, "")
        assert requests == []


def test_a_cached_model_is_used_behind_a_proxy_that_refuses(tmp_path):
    cached = tmp_path / "hub/models--some--model"
    (cached / "snapshots").mkdir(parents=True)
    write_encoder(cached / "snapshots" / MINILM.revision, [["word"]])
    write_folder(cached, {"refs/main": MINILM.revision.encode()})
    with serving({}, refusal=403) as (endpoint, _):
        lines, _ = find_elsewhere(endpoint, tmp_path, "some/model", "other/model")
    assert lines[0] == "Encoder('some/model', dims=8)"
    assert "403" in lines[1]


def test_a_changed_download_is_refused(tmp_path):
    with serving({loading.CONFIG: b"x" * MINILM.config.size}) as (endpoint, _):
        lines, err = find_elsewhere(endpoint, tmp_path, "auto", MINILM.name)
    assert lines[0] == "None" and "wrong checksum" in err and "wrong checksum" in lines[1]


@pytest.fixture
def library():
    found = pytest.importorskip("sentence_transformers", reason="needs the sentence-transformers extra")
    if not defaults.hub_answers():
        pytest.skip("needs a network")
    return found


@pytest.mark.slow
@pytest.mark.parametrize("pinned", DEFAULTS.values(), ids=DEFAULTS)
def test_the_defaults_match_their_originals(library, pinned):
    texts = [*FOREIGN, *TEXTS[:-1], "It was a long film. " * 19]
    original = library.SentenceTransformer(pinned.name, revision=pinned.revision, device="cpu")
    expected = original.encode(texts, prompt="query: " if pinned is E5 else "")
    assert cosines(find_encoder(pinned.name).encode(texts), expected).min() > 0.98


@pytest.mark.slow
def test_the_multilingual_model_knows_other_scripts():
    fetched(MULTILINGUAL.name, MULTILINGUAL.revision, loading.WEIGHTS)
    found = find_encoder(MULTILINGUAL.name)
    assert [found.knows(UNKNOWN[kind]) for kind in ("korean", "russian", "chinese", "arabic")] == [True] * 4
    assert found.unknown_share(FOREIGN) < 0.25


@pytest.mark.slow
def test_converting_keeps_the_pooling_and_later_steps(library, tmp_path):
    import torch

    torch.manual_seed(0)
    transformer, pooling, _ = library.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    steps = [transformer, type(pooling)(384, pooling_mode="max"), library.models.Dense(384, 32)]
    model = library.SentenceTransformer(modules=steps, device="cpu")
    model.max_seq_length = MAX_TOKENS
    model.save(str(tmp_path), create_model_card=False)
    found = find_encoder(tmp_path)
    assert found.dims == 32
    assert cosines(found.encode(TEXTS), model.encode(TEXTS)).min() > 0.97


def test_a_stored_encoder_keeps_its_limits(tmp_path):
    parts = [np.zeros(1, np.uint8)] * 2
    usual, short = Encoder("a", *parts, "mean", 4), Encoder("a", *parts, "mean", 4, max_tokens=5, max_characters=7)
    write_state(str(tmp_path), short)
    loaded = read_state(str(tmp_path))
    assert (loaded.max_tokens, loaded.excerpt(" abcdefghij")) == (5, "abcdefg")
    assert loaded.key == short.key != usual.key
