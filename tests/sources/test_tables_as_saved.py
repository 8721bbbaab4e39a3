"""Tables as databases, survey tools and spreadsheets save them. The texts are made up."""

import json
from pathlib import Path

import dask
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scalecat import ScalecatError, ScalecatWarning, Workspace
from scalecat.outputs.tables import write_tables
from scalecat.sources.columns import listed
from scalecat.sources.ingest import ALL, Source, read_sources
from scalecat.sources.ingest.columns import read_columns
from scalecat.sources.ingest.driver import ingest
from scalecat.sources.label_sets import shown
from scalecat.sources.records import ReadOptions

FORMATS = ["csv", "jsonl", "parquet", "xlsx", "frame"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with dask.config.set(scheduler="sync"):
        yield


def read(source, **options):
    """The texts and the labels."""
    with Workspace() as work:
        corpus = read_sources([Source(source, ReadOptions(**options))], work)
        table = pa.concat_tables(block.read() for block in corpus.blocks)
    labels = [label and shown(label) for label in table["label"].to_pylist()]
    assert corpus.classes.total() == len(labels) - labels.count(None)
    return table["text"].to_pylist(), labels


def saved(content, name="table.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name


def table(format, **columns):
    rows = len(next(iter(columns.values())))
    frame, name = pd.DataFrame({"text": [f"text {i}" for i in range(rows)], **columns}), f"table.{format}"
    if format == "frame":
        return frame
    if format == "jsonl":
        frame.to_json(name, orient="records", lines=True)
    else:
        {"csv": frame.to_csv, "parquet": frame.to_parquet, "xlsx": frame.to_excel}[format](name, index=False)
    return name


def workbook(rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save("table.xlsx")
    return "table.xlsx"


@pytest.mark.parametrize(("format", "null"), list(zip(FORMATS, ["NULL", "NA", "\\N", "NULL", "NA"])))
@pytest.mark.parametrize("options", [{"block_size": 100}, {"multi_label": True}])
def test_null_marks_the_pool(format, null, options):
    with pytest.warns(ScalecatWarning, match="12 of 20 labels are .* To keep"):
        assert read(table(format, label=["a", "b"] * 4 + [null] * 12), **options)[1] == ["a", "b"] * 4 + [None] * 12


@pytest.mark.parametrize("labels", [["NA", "NA", "EU", "EU"], ["NA", "NA", "NA", "EU", None]])
def test_na_is_a_class_unless_it_is_the_pool(labels):
    assert read(table("csv", label=labels))[1] == labels


def test_an_ingested_corpus_keeps_its_pool():
    with pytest.warns(ScalecatWarning, match="no label"):
        ingest([Source(table("csv", label=["a", "NULL", "NULL"]), ReadOptions())], "corpus", lambda corpus: corpus)
    assert read("corpus")[1] == ["a", None, None]


def test_an_empty_list_is_the_pool_only_in_doccanos_export():
    columns = {"id": [1, 2, 3], "label": [["a"], [], []]}
    assert read(table("jsonl", **columns), multi_label=True)[1] == ["a", "(none)", "(none)"]
    with pytest.warns(ScalecatWarning, match="doccano"):
        assert read(table("jsonl", **columns, Comments=[[]] * 3), multi_label=True)[1] == ["a", None, None]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(("yes", "no"), [(1, 0), (True, False), ("Checked", "Unchecked")])
def test_one_column_per_label(format, yes, no):
    source = table(format, a=[yes, no, no, None], b=[yes, no, no, None], c=[no, yes, no, None], age=[3, 4, 5, 6])
    for names in ("a..c", ["a", "b", "c"]):
        assert read(source, label_column=names, multi_label=True)[1] == ["a|b", "c", "(none)", None]


@pytest.mark.parametrize(
    "content",
    [
        "text,a,b\none,x,X\ntwo,,x\nthree,,\n",
        "text,a,b\none,A,b\ntwo,,b\nthree,NA,NA\n",
        "text,Tag1,Tag2\none,b,a\ntwo,b,\nthree,,\n",
    ],
)
def test_ticks_and_names_in_label_columns(content):
    names = content.split("\n")[0].split(",")[1:]
    assert read(saved(content), label_column=names, multi_label=True)[1] == ["a|b", "b", None]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ("one,1,2", {}, "line 2: the column 'b' holds 2"),
        ("one,yes,\ntwo,,maybe", {}, "ticks .* and other values too .'maybe'"),
        ("one,1,0", {"label_column": "a..z"}, "one end of 'a..z'"),
        ("one,1,0", {"label_column": ["a", "z"]}, "no column 'z'"),
        ("one,1,0", {"multi_label": False}, "multi_label=True"),
        ("one,1,0", {"multi_label": False, "label_column": ["a", "b"]}, "multi_label=True"),
    ],
)
def test_unclear_label_columns_are_refused(rows, options, message):
    with pytest.raises(ScalecatError, match=message):
        read(saved(f"text,a,b\n{rows}\n"), **{"label_column": "a..b", "multi_label": True, **options})


def test_json_records_may_lack_label_columns():
    records = [{"text": "one", "a": 1, "b": 0, "c": 1}, {"text": "two", "b": 1}]
    source = saved("\n".join(map(json.dumps, records)), "table.jsonl")
    assert read(source, label_column=["a", "b", "c"], multi_label=True)[1] == ["a|c", "b"]
    with pytest.raises(ScalecatError, match="once for each column"):
        read(source, label_column="a..c", multi_label=True)


@pytest.mark.parametrize("format", FORMATS)
def test_lists_of_zeros_and_ones_mark_classes_by_position(format):
    source = table(format, label=[[1, 0, 1], [0, 1, 0], [0, 0, 0]])
    assert read(source, multi_label=True)[1] == ["0|2", "1", "(none)"]


def test_files_that_all_lack_the_text_column_are_refused():
    for name in ("a.json", "b.json"):
        saved('[{"body": "one"}]', name)
    with pytest.raises(ScalecatError, match="no column 'text' .*'body'"):
        read("*.json")


def test_repeated_columns_are_joined():
    source = saved("Note,Note,Labels,Labels\none,two,x,2024\nthree,four,,\n")
    found = read(source, text_column=["Note"], label_column="Labels", multi_label=True)
    assert found == (["one\ntwo", "three\nfour"], ["2024|x", None])


def test_further_header_rows_are_no_documents():
    ids = '"{""ImportId"":""a""}","{""ImportId"":""b""}"'
    source = saved(f'Q1,Q2\nAge,"What went\nwrong?"\n{ids}\n30,late\n')
    assert read(source, text_column=["Q2"])[0] == ["late"]
    source = workbook([["ResponseId", "Q2"], ["Response ID", "What went wrong?"], ["R_1", "late"]])
    assert read(source, text_column=["Q2"])[0] == ["late"]


@pytest.mark.parametrize("header", ["text,b,c", "a,b,text"])
@pytest.mark.parametrize("end", ["", "\r\n"])
def test_a_footer_is_no_document(header, end):
    source = saved(f'{header}\r\none,1,one\r\n\r\n\r\n"Open cases"\r\n"Confidential, internal"\r\nExample Ltd{end}')
    with pytest.warns(ScalecatWarning, match="3 lines .* footer"):
        assert read(source)[0] == ["one"]


def test_what_only_resembles_a_footer_is_read():
    assert read(saved("text,label\none,a\n\ntwo\n"))[0] == ["one", "two"]
    assert read(saved('a,b,text\n1,2,"one\n\ntwo"\n'))[0] == ["one\n\ntwo"]
    assert read(saved("text,b,c\none,1,2\n\ntwo\nthree,1,2\n\n"))[0] == ["one", "two", "three"]


@pytest.mark.parametrize("block_size", [60, None])
def test_sparks_quotes(block_size):
    rows = '"say \\"hi\\",\nor \\\\ \\"no\\"",a\nC:\\new,b\n' * 5
    assert read(saved(f"text,label\n{rows}"), block_size=block_size)[0] == ['say "hi",\nor \\ "no"', "C:\\new"] * 5
    assert read(saved('text,label\n"C:\\",a\n"b ""c""",d\n'))[0] == ["C:\\", 'b "c"']


def test_pipes_delimit():
    assert read(saved("id|text|label\n1|one, two|a\n")) == (["one, two"], ["a"])


def test_a_spilled_text_is_whole():
    with pytest.warns(ScalecatWarning, match="1 texts go on"):
        assert read(saved("label,text,,,\na,one, two, three,\nb,four,,,\n"))[0] == ["one, two, three", "four"]


def test_a_cut_character_is_one_bad_record():
    line = "Посылка не пришла вовремя,a\n".encode()
    source = saved(b"text,label\n" + line * 1000 + line[:3] + b",a\n" + line)
    with pytest.raises(ScalecatError, match="line 1002: the bytes are not valid utf-8"):
        read(source)


def test_a_zero_byte_alone_is_no_sign_of_utf_16():
    assert read(saved("id,text,label\r\n10,\0é,\r\n"))[0] == ["\0é"]
    for encoding in ("utf-16-le", "utf-16-be"):
        assert read(saved("id,text,label\r\n10,café,\r\n".encode(encoding)))[0] == ["café"]


def test_a_merged_cell_labels_all_its_rows():
    rows = [["text", "label"], ["one", "a"], ["two"], [], ["three"], ["four"]]
    assert read(workbook(rows, ["B2:B5"])) == (["one", "two", "three", "four"], ["a", "a", "a", None])


def test_a_formula_without_a_value_is_refused_where_it_matters():
    assert read(workbook([["text", "length"], ["one", "=LEN(A2)"]]))[0] == ["one"]
    with pytest.raises(ScalecatError, match="'label' holds formulas without a saved value"):
        read(workbook([["text", "label"], ["one", '="a"']]))


def test_an_escaped_emoji_is_whole():
    assert read(workbook([["text"], ["great _xD83D__xDE00_"], ["cut _xD83D_"]]))[0] == ["great 😀", "cut \ufffd"]


def test_string_views_are_kept_as_text():
    view = pa.string_view()
    columns = {"text": pa.array(["=1+1"], view), "tags": pa.array([["a"]], pa.list_(view))}
    pq.write_table(pa.table(columns), "table.parquet")
    sources = [Source("table.parquet", ReadOptions(), columns=ALL)]
    with Workspace() as work:
        blocks = read_columns(sources, read_sources(sources, work), work)
        write_tables("out.csv", [block().take([0]) for block in blocks.sources])
    assert Path("out.csv").read_text("utf-8-sig").splitlines()[1] == '"\'=1+1","[""a""]"'


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary(4)])
def test_bytes_are_no_formula(kind):
    column = pa.array([b"=1+1"], kind)
    write_tables("out.csv", [pa.table({"a": column, "b": column.dictionary_encode()})])
    assert Path("out.csv").read_text("utf-8-sig").splitlines()[1] == '"\'=1+1","\'=1+1"'


def test_a_long_list_of_names_is_cut():
    assert listed(map(str, range(10_000))).endswith("'29' and 9,970 more")
