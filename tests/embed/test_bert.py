"""A tiny BERT model with random weights, against the same model in NumPy."""

import fsspec
import numpy as np
import pytest
from onnx import ModelProto
from safetensors.numpy import save
from scipy.special import erf, softmax
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from scalecat import Encoder, ScalecatError
from scalecat.embed import bert, loading
from scalecat.embed.loading import find_encoder
from scalecat.store.state import read_state, write_state
from tests.embed.files import write_folder

WIDTH, HEADS, LAYERS, WORDS = 32, 4, 2, 2500
CONFIG = {"model_type": "bert", "hidden_size": WIDTH, "num_attention_heads": HEADS, "num_hidden_layers": LAYERS}
FIRST, LAST, PROMPT = 0, 1, 2  # token ids


def random_weights():
    shapes = {"embeddings.LayerNorm": (WIDTH,)}
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            shapes[f"{layer}.attention.{name}"] = (WIDTH, WIDTH)
        shapes |= {f"{layer}.intermediate.dense": (4 * WIDTH, WIDTH), f"{layer}.output.dense": (WIDTH, 4 * WIDTH)}
        shapes |= {f"{layer}.attention.output.LayerNorm": (WIDTH,), f"{layer}.output.LayerNorm": (WIDTH,)}
    random, weights = np.random.default_rng(0), {}
    for name, shape in shapes.items():
        weights[f"{name}.weight"] = random.normal(1 if len(shape) == 1 else 0, shape[-1] ** -0.5, shape)
        weights[f"{name}.bias"] = random.normal(0, 0.2, shape[0])
    for name, rows in (("word", WORDS), ("position", 128), ("token_type", 2)):
        weights[f"embeddings.{name}_embeddings.weight"] = random.normal(0, 1, (rows, WIDTH))
    return {name: values.astype(np.float32) for name, values in weights.items()}


WEIGHTS = random_weights()


def oracle(ids, pooled_from=0):
    def dense(values, name):
        return values @ WEIGHTS[f"{name}.weight"].T + WEIGHTS[f"{name}.bias"]

    def norm(values, name):
        standard = (values - values.mean(axis=1, keepdims=True)) / values.std(axis=1, keepdims=True)
        return standard * WEIGHTS[f"{name}.LayerNorm.weight"] + WEIGHTS[f"{name}.LayerNorm.bias"]

    words, places, types = (
        WEIGHTS[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
    )
    hidden = norm(words[ids] + places[: len(ids)] + types[0], "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        query, key, value = (
            dense(hidden, f"{layer}.attention.self.{name}").reshape(len(ids), HEADS, -1).swapaxes(0, 1)
            for name in ("query", "key", "value")
        )
        attended = softmax(query @ key.mT / np.sqrt(WIDTH / HEADS), axis=2) @ value
        attended = dense(attended.swapaxes(0, 1).reshape(len(ids), WIDTH), f"{layer}.attention.output.dense")
        hidden = norm(hidden + attended, f"{layer}.attention.output")
        wide = dense(hidden, f"{layer}.intermediate.dense")
        hidden = norm(hidden + dense(wide * (1 + erf(wide / 2**0.5)) / 2, f"{layer}.output.dense"), f"{layer}.output")
    return unit(hidden[pooled_from:].mean(axis=0))


def unit(vector):
    return vector / np.linalg.norm(vector)


def text_of(ids):
    return " ".join(f"w{number}" for number in ids)


def tiny(url, weights=WEIGHTS, **files):
    tokenizer = Tokenizer(models.WordLevel({f"w{number}": number for number in range(WORDS)}, "w3"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.BertProcessing(("w1", LAST), ("w0", FIRST))
    usual = {loading.CONFIG: CONFIG, loading.TOKENIZER: tokenizer.to_str().encode(), loading.WEIGHTS: save(weights)}
    return find_encoder(write_folder(url, usual | files))


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="module")
def prompted(tmp_path_factory):
    return tiny(tmp_path_factory.mktemp("prompted"), **{loading.PROMPTS: {"prompts": {"query": f"w{PROMPT} "}}})


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(1)
    return [random.integers(4, WORDS, length).tolist() for length in [0, 1, 126, *[5] * 20, *[60] * 20]]


def test_vectors_match_numpy(encoder, rows):
    expected = [oracle([FIRST, *ids, LAST]) for ids in rows]
    np.testing.assert_allclose(encoder.encode(list(map(text_of, rows))), expected, atol=0.015)


def test_a_model_may_ask_for_lower_case(encoder, tmp_path):
    lowering = tiny(tmp_path, **{loading.TRANSFORMER: {"do_lower_case": True}})
    np.testing.assert_array_equal(lowering.encode(["W7 W8"]), encoder.encode(["w7 w8"]))
    assert not np.allclose(encoder.encode(["W7 W8"]), encoder.encode(["w7 w8"]))


def test_a_model_may_leave_its_prompt_out_of_the_pooling(tmp_path):
    files = {loading.PROMPTS: {"prompts": {"query": f"w{PROMPT} "}}, "1_Pooling/config.json": {"include_prompt": False}}
    expected = [oracle([FIRST, PROMPT, *ids, LAST], pooled_from=2) for ids in ([7, 8], [])]
    np.testing.assert_allclose(tiny(tmp_path, **files).encode(["w7 w8", ""]), expected, atol=0.015)


def has_only_single_scales(encoder):
    graph = ModelProto.FromString(encoder.graph.tobytes()).graph
    shapes = {constant.name: list(constant.dims) for constant in graph.initializer}
    scales = [shapes.get(node.input[2]) for node in graph.node if node.op_type == "MatMulIntegerToFloat"]
    return scales == [[1]] * 6 * LAYERS


def test_new_and_stored_graphs_keep_to_the_schema(encoder, rows, tmp_path, monkeypatch):
    def product_of_format_3(self, quantised, name):
        levels, scales, zero = quantised
        matrix, column_scales = bert._quantise_rows(self.weight(f"{name}.weight"), bert.WEIGHT_LEVELS)
        inputs = levels, matrix.T, scales, column_scales, np.array(zero, np.uint8)
        return self.node("MatMulIntegerToFloat", *inputs, domain="com.microsoft")

    monkeypatch.setattr(bert._Bert, "product", product_of_format_3)
    old, texts = tiny(tmp_path / "old"), list(map(text_of, rows))
    write_state(str(tmp_path / "state"), old)
    migrated = read_state(str(tmp_path / "state"), version=3)
    assert not has_only_single_scales(old)
    for valid in (encoder, migrated):
        assert has_only_single_scales(valid)
        np.testing.assert_array_equal(valid.encode(texts), old.encode(texts))


def test_texts_share_batches_and_not_their_vectors(encoder, rows, monkeypatch):
    texts = list(map(text_of, rows))
    alone, run, sizes = [encoder.encode([text])[0] for text in texts], Encoder._run, []
    monkeypatch.setattr(Encoder, "_run", lambda self, ids: sizes.append(len(ids)) or run(self, ids))
    np.testing.assert_allclose(encoder.encode(texts), alone, atol=1e-6)
    assert max(sizes) == 20


@pytest.mark.parametrize(
    "length, end",
    [(125, range(0)), (126, range(125, 126)), (200, range(125, 200)), (2000, range(1875, 2000))],
)
def test_a_long_text_is_its_start_and_its_end_each_with_the_prompt(prompted, length, end):
    ids = list(range(4, 4 + length))
    passages = [[FIRST, PROMPT, *part, LAST] for part in (ids[:125], [ids[place] for place in end]) if part]
    expected = unit(sum(len(passage) / 128 * oracle(passage) for passage in passages))
    text = text_of(ids)
    np.testing.assert_allclose(prompted.encode([text])[0], expected, atol=0.008)
    assert prompted.lengths([text]).tolist() == [sum(map(len, passages))]
    assert prompted.excerpt(prompted.excerpt(text)) == prompted.excerpt(text)


def test_by_default_only_the_start_is_read_as_in_earlier_models(encoder):
    earlier = Encoder("earlier", encoder.graph, encoder.tokenizer, "mean", WIDTH)
    np.testing.assert_array_equal(earlier.encode([text_of(range(4, 900))]), encoder.encode([text_of(range(4, 130))]))
    assert not earlier.batches_freely and earlier.key != encoder.key


def test_weights_under_older_names_on_any_file_system(encoder):
    def older(name):
        return "bert." + name.replace("LayerNorm.weight", "LayerNorm.gamma").replace("LayerNorm.bias", "LayerNorm.beta")

    found = tiny("memory://tiny-bert", {older(name): values for name, values in WEIGHTS.items()})
    fsspec.filesystem("memory").rm("/tiny-bert", recursive=True)
    assert found.key == encoder.key


@pytest.mark.parametrize(
    "change, message",
    [
        ({loading.CONFIG: CONFIG | {"num_hidden_layers": 3}}, "lack encoder.layer.2"),
        ({loading.CONFIG: CONFIG | {"hidden_act": "relu"}}, r"scalecat\[sentence-transformers\]"),
        ({loading.WEIGHTS: save(WEIGHTS)[:-9]}, "Cannot load the embeddings"),
    ],
)
def test_a_model_that_is_not_whole_or_not_plain_is_refused(tmp_path, monkeypatch, change, message):
    monkeypatch.setattr(loading, "find_spec", lambda name: None)
    with pytest.raises(ScalecatError, match=message):
        tiny(tmp_path, **change)
