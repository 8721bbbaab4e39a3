"""How a model reads sources and files of classes."""

import json

import dask.dataframe as dd
import pandas as pd
import pytest

from scalecat import Categorizer, Workspace
from scalecat.api.inputs import documents_in
from scalecat.cli import main
from scalecat.errors import ScalecatError, ScalecatWarning
from scalecat.labels.sheet import describe_classes
from scalecat.sources.ingest import driver
from tests.scored.conftest import run

TEXTS = ["гол в матче", "акции банка упали", "поздний гол в матче", "акции банка выросли"] * 2
TABLE = pd.DataFrame({"key": list("abcdefgh"), "body": TEXTS, "topic": ["sport", "money"] * 4})
READING = {"text_column": "body", "label_column": "topic", "id_column": "key", "format": "csv", "encoding": "cp1251"}


@pytest.fixture(scope="module", params=["command", "python"])
def trained(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("remembered")
    TABLE.to_csv(folder / "export.dat", index=False, encoding="cp1251")
    if request.param == "python":
        Categorizer("linear", reading=READING).fit(folder / "export.dat").save(folder / "model")
    else:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in READING.items()]
        assert main(["train", str(folder / "export.dat"), "-o", str(folder / "model"), "--method=linear", *flags]) == 0
    return folder


def read(model, source):
    with documents_in(model, source, use_labels=True) as corpus:
        return [row for block in corpus.blocks for row in block.read().select(["id", "text", "label"]).to_pylist()]


def test_remembered_flags_apply_only_where_they_fit(trained, folder):
    model = Categorizer.load(trained / "model")
    plain = TABLE.set_axis(["id", "text", "label"], axis=1)
    TABLE.to_csv("same.dat", index=False, encoding="cp1251")
    TABLE.to_csv("unicode.csv", index=False)
    TABLE.to_json("other.jsonl", orient="records", lines=True, force_ascii=False)
    plain.to_parquet("plain.parquet")
    plain.to_csv("wide.csv", index=False, encoding="utf-16")
    for source in ("same.dat", "unicode.csv", "other.jsonl", "plain.parquet", "wide.csv", TABLE, plain):
        assert read(model, source) == plain.to_dict("records"), source
    for frame in (TABLE, plain):
        assert model.predict(dd.from_pandas(frame, 2)).compute().tolist() == TABLE["topic"].tolist()
    french = "Le café était déjà fermé à côté de l'hôtel où j'ai déjeuné cet été"
    (folder / "french.csv").write_text(f"body\n{french}\n", encoding="cp1252")
    with pytest.warns(ScalecatWarning, match="not UTF-8"):
        assert read(model, "french.csv")[0]["text"] == french
    (folder / "lines.txt").write_text("one goal\ntwo shares\n")
    assert [row["text"] for row in read(model, "lines.txt")] == ["one goal", "two shares"]
    assert read(model.set_params(reading={"text_column": "topic"}), "unicode.csv")[0]["text"] == "sport"


def test_commands_use_the_remembered_flags_unless_one_is_given(trained, folder, capsys):
    words = [str(trained / "model"), str(trained / "export.dat"), "--json"]
    capsys.readouterr()
    assert main(["evaluate", *words]) == 0
    assert json.loads(capsys.readouterr().out)["accuracy"] == 1
    assert main(["predict", *words, "-o", "out.csv", "--id-column", "topic"]) == 0
    assert pd.read_csv("out.csv")["id"].tolist() == TABLE["topic"].tolist()


@pytest.mark.parametrize("text", ["some text", "why? see http://example.com/a", "long " * 500, ""])
def test_a_text_in_place_of_a_list(model, folder, text):
    with pytest.raises(ScalecatError, match="pass a list"):
        model.predict(text)


@pytest.mark.parametrize(
    ("table", "description"),
    [
        ("label,Meaning\n1,card arrival", "card arrival"),
        ("id,label,description,empty\n7,1,card arrival,", "card arrival"),
        ("label,notes,text\n1,old,card arrival", "card arrival"),
        ("id,label\n7,1", "1"),
    ],
)
def test_the_one_other_column_describes_the_classes(folder, table, description):
    (folder / "classes.csv").write_text(table)
    with Workspace() as work:
        assert describe_classes("classes.csv", work) == [("1", description)]


def test_several_other_columns_are_asked_about(folder):
    (folder / "classes.csv").write_text("label,name,notes\n1,card arrival,old")
    with Workspace() as work, pytest.raises(ScalecatError, match="which of 'name', 'notes'"):
        describe_classes("classes.csv", work)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("last", ["{broken", '{"id": "2", "text": "text 2", "label": ["a", "b"]}'])
def test_a_file_of_labels_with_a_bad_record_is_parsed_once_and_not_counted(files, capsys, monkeypatch, last):
    (files / "pile.csv").write_text("id,text\n" + "".join(f"{i},text {i}\n" for i in range(9)))
    (files / "labels.jsonl").write_text(f'{{"id": "1", "text": "text 1", "label": "a"}}\n{last}\n')
    pieces, read_piece = [], driver.read_piece
    monkeypatch.setattr(driver, "read_piece", lambda *given: pieces.append(1) or read_piece(*given))
    assert run(capsys, "count", "model", "pile.csv", "labels.jsonl", "--skip-bad")["documents"] == 9
    assert len(pieces) == 2
