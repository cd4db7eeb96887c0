import csv
import io
import random

import pytest

from ngram.errors import NgramError
from ngram.io.escapes import printable, without_controls
from ngram.io.tables import Layout, find_layout, read_rows


def cells(texts, layout):
    return [row for rows in read_rows(texts, layout) for row in rows.cells]


@pytest.mark.parametrize("separator", ",;|\t")
def test_rows_are_those_that_were_written_wherever_the_text_is_cut(separator):
    rng = random.Random(1)
    for _ in range(50):
        rows = [[str(n), "".join(rng.choices('ab,;"\n', k=5))] for n in range(8)]
        written = io.StringIO()
        csv.writer(written, delimiter=separator, lineterminator="\n").writerows(rows)
        text = f'"A title" above\nid{separator}text\n{written.getvalue()}'
        layout = find_layout(text, lambda row: "text" in row)
        lines = io.StringIO(text).readlines()
        for texts in ([text], lines):
            found = [row for each in read_rows(texts, layout) for row in zip(*each, strict=True)]
            assert [row for row, _, _ in found] == rows
            assert all(lines[line - 1].startswith(row[0]) for row, line, _ in found)
            assert "".join(raw for _, _, raw in found) == written.getvalue()


@pytest.mark.parametrize(
    "late", [['"Open', "mid", 'shut."'], ['"Open', "mid"], ['"Go," he said', '"Stop"']]
)
@pytest.mark.parametrize("by_line", [False, True])
def test_unquoted_tsv_is_told_wherever_its_first_quote_is(late, by_line):
    early = "id\ttext\n" + "1\tplain\n" * 9
    lines = [f"2\t{text}\n" for text in late]
    layout = find_layout(early, lambda row: "text" in row)
    rows = cells([early, *(lines if by_line else ["".join(lines)])], layout)
    assert [text for _, text in rows] == ["plain"] * 9 + late


def test_excel_may_name_the_separator():
    text = "sep=;\na,b;c,d\n"
    assert cells([text], find_layout(text)) == [["a,b", "c,d"]]


def test_an_open_quote_is_refused_by_its_line():
    with pytest.raises(NgramError, match=r"line 2 .*never closed"):
        cells(['a,b\nc,"d\ne,f\n'], Layout(","))


def test_escapes():
    assert printable("a\n\x9b\u200d é") == "a\\n\\x9b\u200d é"
    assert (
        without_controls("a\n\t\r\x1b]0;\x07\x9b\xa0") == "a\n\t\\u000d\\u001b]0;\\u0007\\u009b\xa0"
    )


def test_a_long_cell_is_read_and_the_limit_of_the_process_stays():
    limit = csv.field_size_limit()
    text = f'id,text\n1,"{"a" * (limit + 1)}"\n'
    [[_, cell]] = cells([text], find_layout(text, lambda row: "text" in row))
    assert len(cell) == limit + 1 and csv.field_size_limit() == limit
