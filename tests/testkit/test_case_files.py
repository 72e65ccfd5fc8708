import json
import math
import tracemalloc

import pytest

from plait.errors import ArgumentError
from plait.testkit.cases import reading
from plait.testkit.cases.model import parse_case
from plait.testkit.cases.reading import CaseFile
from plait.testkit.cases.selection import Selection, parse_ids, select
from plait.testkit.job import Job


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "cases.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return CaseFile(path)

    return read


@pytest.mark.parametrize("first_read", [1, 2, 3, 7, 50, 2**16])
def test_a_file_from_windows_reads_alike_wherever_it_is_cut(read, monkeypatch, first_read):
    monkeypatch.setattr(reading, "FIRST_READ", first_read)
    cases = [
        {"id": 9 - i, "name": "加" * i + '"],😀', "x": [-math.inf, math.nan, 1.5e-7, None, False]}
        for i in range(12)
    ]
    for is_ascii in (False, True):
        text = json.dumps(cases, indent=2, ensure_ascii=is_ascii).replace("\n", "\r\n")
        file = read(text.encode("utf-8-sig"))
        assert repr([json.loads(file.text(i)) for i in file.ids]) == repr(cases)
        assert file.name(7) == cases[2]["name"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b'{"id": 0}', "a JSON array of cases"),
        (b'[{"id": 0},\n 5]', "line 2: item 2 of the array is 5"),
        (b'[{"id": 3},\n\n{"id": 3}]', "line 3: item 2 .* id 3, like item 1"),
        (b"[{}, {}]", "no id"),
        (b'[{"id": "3"}]', 'id "3"; allowed: an integer'),
        (b'[{"id": true}]', "allowed: an integer"),
        (b'[{"id": 1.5}]', "allowed: an integer"),
        (b'[{"id": 1,\n "a": oops}]', "line 2: not JSON.*oops"),
        (b'[{"id": 1},]', "not JSON"),
        (b'[{"id": 1}', "cut short"),
        (b'[{"id": 1}] []', "more text"),
        (b"[" * 5000, "nested too deeply"),
        ("[]".encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_place(read, content, message):
    with pytest.raises(ArgumentError, match=message):
        read(content)


def test_an_endless_case_is_refused(read, monkeypatch):
    monkeypatch.setattr(reading, "MAX_CASE_CHARACTERS", 1000)
    with pytest.raises(ArgumentError, match="over 1000 characters"):
        read([{"name": "x" * 200_000}])


def test_the_cases_stay_out_of_memory_and_survive_an_edit(read):
    content = json.dumps([{"id": i, "note": "x" * 4000} for i in range(2000)]).encode()
    tracemalloc.start()
    file = read(content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(content) / 8
    file.path.write_text("[]")
    assert json.loads(file.text(1999))["id"] == 1999


def test_selection(read):
    file = read([{"id": i, "is_boundary": i > 30} for i in (40, 10, 11, 12, 35, 20)])

    def picked(**how):
        return select(file, Selection(**how))

    assert picked(keep=parse_ids("--id", ["20, 10 - 11", "40"])) == [40, 10, 11, 20]
    assert picked(drop=parse_ids("--skip", ["12-999999999999999999"])) == [10, 11]
    assert picked(boundary=True) == [40, 35]
    assert picked(boundary=False, start=2, end=5) == [11, 12]
    assert picked(sample=3) == picked(sample=3)
    samples = {tuple(picked(sample=3, seed=seed)) for seed in range(9)}
    assert len(samples) > 1
    assert {len(sample) for sample in samples} == {3}
    with pytest.raises(ArgumentError, match="has no case 13"):
        picked(keep=[10, 13])
    with pytest.raises(ArgumentError, match=r"no case .* is selected"):
        picked(keep=[range(50, 60)])
    for text in ("", "x", "5-3", "1.5"):
        with pytest.raises(ArgumentError, match="--id has"):
            parse_ids("--id", [text])


def test_real_case_files_load(corpus):
    paths = sorted(corpus.glob("atk/*/*.json"))
    assert paths
    for path in paths:
        file, job = CaseFile(path), Job(case_file=str(path), nodes=())
        cases = [parse_case(file.text(i), job) for i in file.ids]
        assert [case.id for case in cases] == [case["id"] for case in json.loads(path.read_bytes())]
        assert {case.save_name for case in cases} == {path.stem}
