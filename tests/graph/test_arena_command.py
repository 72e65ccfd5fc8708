"""`plait graph arena`, and the CSV files that it reads."""

import csv
import io
import sys

import pytest
from in_process import exit_status

from plait.errors import ArgumentError
from plait.graph.arena import Buffer, require_valid, table

CLEAN = "id,lower,upper,size\na,0,2,3\nb,1,3,5\nc,2,4,3\n"
BUFFERS = [Buffer(0, 2, 3), Buffer(1, 3, 5), Buffer(2, 4, 3)]
# Four bytes are alive at any time, yet they need five.
GAPPED = "lower,upper,size\n0,1,2\n0,2,2\n1,3,1\n1,4,1\n2,3,1\n2,4,1\n3,5,2\n4,5,2\n"


@pytest.fixture
def arena(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def arena(text, *arguments, file="in.csv"):
        (tmp_path / "in.csv").write_bytes(text.encode())
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return exit_status("graph", "arena", file, *arguments), *capsys.readouterr()

    return arena


def offsets_in(text):
    return [int(row["offset"]) for row in csv.DictReader(io.StringIO(text))]


@pytest.mark.parametrize("arguments", [[], ["--capacity", "8"], ["--capacity", "1K"]])
@pytest.mark.parametrize("file", ["in.csv", "-"])
def test_only_the_table_is_printed(arena, arguments, file):
    status, out, err = arena(CLEAN, *arguments, file=file)
    assert status == 0 and "3 buffers in 8 bytes (the minimum)" in err
    assert [line.rpartition(",")[0] for line in out.splitlines()] == CLEAN.splitlines()
    require_valid(BUFFERS, offsets_in(out), 8)


def test_rows_and_columns_are_kept(arena):
    _, out, _ = arena(
        'Note;Size;Offset;Buffer;Start;End;hint\nx;2;;"é, ""a""";0;0;-1\n;3;;b;1;1;7\n'
    )
    assert out == 'Note,Size,offset,Buffer,Start,End,hint\nx,2,0,"é, ""a""",0,0,-1\n,3,0,b,1,1,7\n'


def test_offsets_are_aligned_when_asked(arena):
    text = "id,lower,upper,size,alignment\na,0,1,1,\nb,0,1,1,3\nc,0,1,1,3\n"
    assert sorted(offsets_in(arena(text)[1])) == [0, 1, 3]
    assert sorted(offsets_in(arena(text, "--alignment", "2")[1])) == [0, 2, 6]


def test_the_output_file_is_written_only_for_a_fit(arena, tmp_path):
    assert arena(CLEAN, "-o", "out.csv")[:2] == (0, "")
    assert arena(CLEAN, "-o", "out.csv", "--capacity", "7")[0] == 1
    assert (tmp_path / "out.csv").read_text() == arena(CLEAN)[1]


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("--capacity 0", 1, "proved not to fit 0 bytes: 4 are alive"),
        ("--capacity 4", 1, "proved not to fit 4 bytes: the search"),
        ("--capacity 4 --budget 0", 1, "the budget ran out"),
        ("--capacity many", 2, "--capacity is 'many'"),
        ("--budget nan", 2, "--budget is nan"),
        ("--alignment 0", 2, "--alignment is '0'"),
        ("-o in.csv", 2, "would replace an input"),
    ],
)
def test_a_failure_gives_its_reason(arena, arguments, status, words):
    code, out, err = arena(GAPPED, *arguments.split())
    assert (code, out) == (status, "") and words in err


def test_an_unreadable_file_is_wrong_usage(arena):
    assert arena("", file="missing.csv")[0] == arena("", file=".")[0] == arena("")[0] == 2


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.upper().replace(",", " , "),
        "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("5", "5.0").replace("a,", '"a;\n,",'),
        "buffer_id,begin,end,size,gaps\na,0,1,3,\nb,1,2,5\nc,2,3,3,",
    ],
)
def test_files_as_people_save_them(text):
    assert table.read_table(text.encode(), "f").buffers == BUFFERS


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"id,lower,size\n", "line 1: the header lacks upper"),
        (b"lower,upper,end,size\n", "more than one column gives upper"),
        (b"lower,upper,size\n\n3,2,1\n", "line 3: upper is 2"),
        (b"lower,upper,size\n0,1,-1\n", "size is -1"),
        (b"lower,upper,size\n0,1,1.000\n", "size is '1.000'"),
        (b"lower,upper,size\n0,1,1,024\n", "4 cells"),
        (b"lower,upper,size\n0,1\n", "size is ''"),
        (b"lower,upper,size\n0,1," + b"9" * 41, "40 plain digits"),
        (b'lower,upper,size,id\n0,1,1,"a\n0,1,1,b\n', "quot"),
        (b"lower,upper,size,alignment\n0,1,1,0\n", "alignment is 0"),
        (b"lower,upper,size,gaps\n0,9,1,2-3\n", "gaps is '2-3'"),
        (b"lower,upper,size,offset\n0,9,1,0\n", "fixed offsets"),
        (b"lower,upper,size\n" + b"0,1,1\n" * 4, "more than 3 buffers"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(data, words, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 3)
    with pytest.raises(ArgumentError, match=words):
        table.read_table(data, "f")


def test_one_buffer_is_singular(arena):
    assert "1 buffer in 1 byte " in arena("lower,upper,size\n0,1,1\n")[2]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN + "Total,,,11\n",
        CLEAN + '\nGrand total:,-,-,"1,100"\n',
        CLEAN + "TOTAL,3,9,11\n",
        CLEAN + "Sum,0,4,11\n",
        CLEAN + ",,Total,11\n",
        CLEAN.replace("\na,", "\nTotal,0,4,11\na,"),
        CLEAN.replace("\nc,", "\nSubtotal,1,5,8\nc,") + "Subtotal,2,4,3\nTotal,3,9,11\n",
    ],
)
def test_a_row_of_totals_is_no_buffer(arena, text):
    status, out, err = arena(text)
    assert (status, out) == arena(CLEAN)[:2] and "of totals" in err


@pytest.mark.parametrize("row", ["total,0,4,2", "sum,3,4,11", "concat,0,4,11"])
def test_a_buffer_may_be_named_or_sized_like_a_total(arena, row):
    status, out, err = arena(f"{CLEAN}{row}\n")
    assert status == 0 and row in out and err.startswith("4 buffers")
