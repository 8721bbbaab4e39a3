import contextlib
import io

import pyarrow as pa

from scalecat.outputs.tables import write_tables


def test_a_table_that_begins_with_an_empty_chunk_is_written_as_it_is(tmp_path):
    table = pa.table({"id": [1, 2]})
    write_tables(tmp_path / "out.csv", [pa.concat_tables([pa.table({"id": pa.array([], pa.int64())}), table])])
    assert (tmp_path / "out.csv").read_text("utf-8-sig") == "id\n1\n2\n"


def test_a_file_is_written_where_standard_output_takes_only_text(tmp_path):
    with contextlib.redirect_stdout(io.StringIO()):  # as in a notebook
        assert write_tables(tmp_path / "out.csv", [pa.table({"id": ["a"]})]) == 1
