import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from scalecat import Categorizer, ScalecatError
from scalecat.store import model as model_store
from scalecat.store.versions import FORMAT_VERSIONS
from tests.synthetic import read

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.mark.parametrize(
    "settings", [{}, {"method": "linear"}, {"reduce": "none"}, {"classifier": LogisticRegression()}]
)
def test_a_loaded_model_predicts_the_same(topics, settings, tmp_path):
    model = Categorizer(dims=10, **settings).fit(topics.texts, topics.draw(12, seed=0))
    model.save(tmp_path / "model")
    loaded = Categorizer.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(topics.test_texts), model.predict_proba(topics.test_texts))


def test_a_failed_save_leaves_the_earlier_model(files, model, topics, monkeypatch):
    def fail(url, value):
        Path(url).mkdir()
        raise OSError("No space left on device")

    monkeypatch.setattr(model_store, "write_state", fail)
    with pytest.raises(OSError):
        model.save("model")
    assert Categorizer.load("model").score(topics.test_texts, topics.test_labels) > 0.95


def test_loading_builds_nothing_but_estimators(files):
    (state,) = Path("model").glob("data-*/zarr.json")
    state.write_text(state.read_text().replace("scalecat.Tfidf", "subprocess.Popen"))
    with pytest.raises(ScalecatError, match="subprocess.Popen, which is not an estimator"):
        Categorizer.load("model")


@pytest.mark.parametrize("damage", [Path.unlink, lambda chunk: chunk.write_bytes(bytes(chunk.stat().st_size))])
def test_a_damaged_chunk_is_not_read_as_zeros(files, damage):
    damage(next(Path("model").glob("data-*/0/c/0")))
    with pytest.raises(ScalecatError, match="missing or damaged"):
        Categorizer.load("model")


def test_a_newer_format_is_refused(files):
    root = json.loads(Path("model/zarr.json").read_text())
    root["attributes"]["scalecat"]["format_version"] += 1
    Path("model/zarr.json").write_text(json.dumps(root))
    with pytest.raises(ScalecatError, match="Upgrade scalecat"):
        Categorizer.load("model")


@pytest.mark.parametrize("archive", sorted(FIXTURES.glob("*.zip")), ids=lambda path: path.stem)
def test_stores_of_every_release_open_the_same(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    assert [list(record) for record in read(tmp_path / "corpus")] == expected["records"]
    for name, probabilities in expected["probabilities"].items():
        found = Categorizer.load(tmp_path / name).predict_proba(expected["queries"])
        np.testing.assert_allclose(found, probabilities, atol=1e-4, err_msg=name)


def test_this_format_version_has_its_fixture():
    assert (FIXTURES / "corpus-{corpus}-model-{model}.zip".format(**FORMAT_VERSIONS)).exists()
