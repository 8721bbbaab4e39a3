import pickle
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import scalecat
from scalecat._moved import MOVED

# What each module of `scalecat.sources` defined in release 0.1.0.
RELEASED = {
    "archives": "Member members",
    "corpus": "Corpus",
    "decoding": "SAMPLE_BYTES encoding_of undecodable Utf8Stream",
    "delimited": "pass_header read_delimited",
    "excel": "ROWS_AT_ONCE read_excel",
    "formats": "FORMATS DOCUMENTS ARCHIVES compression_of suffix_of format_of",
    "frames": "ROWS holds_records partitions Frame",
    "html": "is_page page_text",
    "ingest": "Source read_sources ingest",
    "json_records": "Objects is_spread_out read_json",
    "layout": "QUOTE LF CR SPACE NO_DELIMITER Layout as_lines read_layout header_bytes",
    "limits": "RECORD_BYTES EXPANSION EXPANSION_FREE_BYTES MOST_SKIPPED Unreadable TooLong check_expansion "
    "Unpacking read_whole",
    "lines": "after_last_line count_lines chunks next_line Window",
    "listing": "NOT_CLASSES File is_hidden list_files sort_out folder_classes",
    "output": "STANDARD_OUTPUT SUFFIXES check_output check_unfilled write_tables",
    "parquet": "row_group_sizes read_parquet",
    "piece_store": "store_piece",
    "pieces": "DOCUMENT_BYTES_AT_ONCE Piece WholeFiles Slice Copy",
    "plain": "FASTTEXT_LABEL read_lines read_document",
    "planning": "plan",
    "readers": "PACKED_TABLE_BYTES blamed unpacked opened format_by_content read_records read_text_records",
    "records": "MOST_COLUMNS_LISTED HEADER_WITHIN MANY_LABELS TITLES UNNAMED ReadOptions Columns find_column "
    "listed find_header unnamed_tail choose_columns as_text records pick from_rows from_columns "
    "BadRecord Reading",
    "repeats": "STAGE FINGERPRINT settle_repeats",
    "spreadsheet": "SHEET is_sheet own_header escaped unescaped",
}


@pytest.mark.parametrize("old", RELEASED)
def test_released_names_are_where_they_were(old):
    module = import_module(f"scalecat.sources.{old}")
    assert [name for name in RELEASED[old].split() if not hasattr(module, name)] == []


@pytest.mark.parametrize("old", MOVED)
def test_a_moved_module_holds_the_objects_of_its_new_homes(old):
    path = Path(scalecat.__file__).parent / old.replace(".", "/")
    assert not path.with_suffix(".py").exists() and not (path / "__init__.py").exists()
    module = import_module(f"scalecat.{old}")
    homes = [vars(import_module(f"scalecat.{new}")) for new in MOVED[old]]
    for name in {name for home in homes for name in home if not name.startswith("__")}:
        assert getattr(module, name) is next(home[name] for home in homes if name in home)


def test_a_pickle_finds_a_moved_function():
    assert pickle.loads(b"cscalecat.sources.output\nwrite_tables\n.").__module__.startswith("scalecat.outputs")


def test_a_module_that_never_was_is_not_found():
    with pytest.raises(ModuleNotFoundError):
        import_module("scalecat.sources.nothing")


def test_the_table_and_the_format_names_import_nothing_heavy():
    program = "import sys, scalecat.sources.formats; print({'numpy', 'pyarrow', 'dask'} & set(sys.modules))"
    root = Path(scalecat.__file__).parent.parent
    assert subprocess.check_output([sys.executable, "-c", program], cwd=root, text=True) == "set()\n"
