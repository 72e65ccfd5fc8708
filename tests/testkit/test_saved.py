import json
import os
import zipfile

import numpy as np
import openpyxl
import pytest
import torch

from plait.errors import PlaitError
from plait.testkit.cases.inputs import InputDataset
from plait.testkit.cases.model import parse_case
from plait.testkit.job import Job, Node
from plait.testkit.results import Run, Timing
from plait.testkit.saved import cases as saved

TESTED = Node(name="npu_0", backend="cpu")
ONES = {"output_0": torch.ones(2)}


def job(*nodes, case_file="add.json", **fields):
    return Job(case_file=case_file, nodes=(TESTED, *nodes), **fields)


def case(*names, case_id=3):
    entry = {"type": "tensor", "dtype": "fp32", "shape": [2], "range_values": 1}
    inputs = [{**entry, "name": name} for name in names]
    return parse_case(json.dumps({"id": case_id, "name": "torch.add", "inputs": inputs}), job())


def save(folder, outputs, node="cpu_0", is_benchmark=False, case_file="add.json"):
    saving = job(save_folder=str(folder), case_file=case_file)
    saved.save_outputs(saving, case(""), Run(node=node, is_benchmark=is_benchmark), outputs)


def load(folder, name="cpu_0", **fields):
    node = Node(name=name, backend="cpu", saved_outputs=str(folder))
    return saved.load_outputs(job(node, **fields), case(""), node)


@pytest.fixture
def folder(tmp_path):
    (path := tmp_path / "output/cpu_0/add/3").mkdir(parents=True)
    return path


def test_outputs_keep_their_order_and_load_with_plain_torch(tmp_path):
    names = [f"output_{i}" for i in range(12)] + ["output_grad_0"]
    outputs = {name: torch.full((3, 2), i).bfloat16().T for i, name in enumerate(names)}
    save(tmp_path, outputs)
    folder = tmp_path / "output/cpu_0/add/3"
    assert torch.equal(torch.load(folder / "output_11.pt"), outputs["output_11"])
    info = json.loads((folder / "output_info.json").read_text())[0]
    assert (info["dtype"], info["shape"], info["stride"]) == ("torch.bfloat16", [2, 3], [1, 2])
    loaded = load(tmp_path)
    assert list(loaded) == names
    torch.testing.assert_close(loaded, outputs, check_stride=True)


def test_saving_again_leaves_nothing_of_the_earlier_outputs(tmp_path):
    save(tmp_path, {**ONES, "output_1": torch.ones(1)})
    ranks = {f"rank_{rank}/output_0": torch.tensor(rank) for rank in range(11)}
    save(tmp_path, ranks)
    assert list(load(tmp_path).items()) == list(ranks.items())


@pytest.mark.parametrize("level", range(5))
def test_any_level_finds_the_outputs_of_a_renamed_case_file(tmp_path, level):
    save(tmp_path, ONES)
    save(tmp_path, {"output_0": torch.zeros(2)}, is_benchmark=True)
    root = tmp_path.joinpath(*["output", "cpu_0", "add", "3"][:level])
    torch.testing.assert_close(load(root, "other", case_file="renamed.json"), ONES)


def test_names_choose_among_folders_and_doubt_is_an_error(tmp_path):
    save(tmp_path, {"output_0": torch.zeros(2)}, "gpu_0")
    save(tmp_path, {"output_0": torch.zeros(2)}, case_file="mul.json")
    save(tmp_path, ONES)
    torch.testing.assert_close(load(tmp_path), ONES)
    with pytest.raises(PlaitError, match=r"2 sets of outputs for other.*cpu_0.*gpu_0"):
        load(tmp_path, "other")
    with pytest.raises(PlaitError, match="no saved benchmark outputs"):
        saved.load_benchmark_outputs(job(benchmark_outputs=str(tmp_path)), case(""))


def test_a_node_is_never_compared_with_what_it_has_just_saved(tmp_path):
    save(tmp_path, ONES, TESTED.name)
    with pytest.raises(PlaitError, match="no saved outputs"):
        load(tmp_path, save=("output",), save_folder=str(tmp_path))


def test_missing_files_are_named(tmp_path):
    save(tmp_path, {**ONES, "output_1": torch.ones(1)})
    (tmp_path / "output/cpu_0/add/3/output_1.pt").unlink()
    with pytest.raises(PlaitError, match=r"3/output_1\.pt is missing"):
        load(tmp_path)
    (tmp_path / "output/cpu_0/add/3").rename(tmp_path / "output/cpu_0/add/4")
    with pytest.raises(PlaitError, match="add/3 is missing"):
        load(tmp_path)


@pytest.mark.parametrize("bits", [16, 32, 64])
def test_wrapped_unsigned_tensors(folder, bits):
    values = np.array([0, 1, 2**bits - 1, 2 ** (bits - 1)], f"uint{bits}")
    forms = [values.tolist(), values.tobytes(), torch.from_numpy(values.view(f"int{bits}"))]
    for i, data in enumerate(forms):
        wrapped = {"__type__": f"torch.uint{bits}", "data": data, "shape": torch.Size([2, 2])}
        torch.save(wrapped, folder / f"output_{i}.pt")
    loaded = [(x.dtype, x.tolist()) for x in load(folder).values()]
    assert loaded == [(getattr(torch, f"uint{bits}"), values.reshape(2, 2).tolist())] * 3


def test_raw_numpy_outputs(folder):
    (values := np.arange(6, dtype=np.float16).reshape(2, 3)).tofile(folder / "output_0.bin")
    with pytest.raises(PlaitError, match="lacks its shape"):
        load(folder)
    (folder / "output_info.json").write_text('[[{"dtype": "float16", "shape": [2, 3]}]]')
    torch.testing.assert_close(load(folder)["output_0"], torch.from_numpy(values))
    (folder / "output_info.json").write_text('[{"dtype": "float32", "shape": [2, 3]}]')
    with pytest.raises(PlaitError, match=r"has 12 bytes.*takes 24"):
        load(folder)


def test_a_pickle_runs_nothing(folder):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    for value in (Trap(), np.array([Trap()]), np.dtype(object)):
        torch.save(value, folder / "output_0.pt")
        with pytest.raises(PlaitError, match=r"output_0\.pt (is not loaded|cannot be read)"):
            load(folder)
    assert not (folder / "ran").exists()


def test_inputs_return_with_their_types(tmp_path):
    wide = torch.tensor([2**16 - 1], dtype=torch.uint16)
    kwargs = {"alpha": np.float32(0.1), "n": np.int8(-3), "kind": torch.bfloat16, "none": None}
    described = case("alpha", "", "n", "kind", "none", "")
    inputs = InputDataset([wide, (1, 2j)], kwargs)
    saved.save_inputs(job(save_folder=str(tmp_path)), described, inputs)
    saved.save_final_inputs(
        job(save_folder=str(tmp_path)), described, Run(node="a"), InputDataset()
    )
    assert (tmp_path / "input/add/3/input.bin").is_file()
    assert repr(saved.load_inputs(job(input_folder=str(tmp_path)), described)) == repr(inputs)
    with pytest.raises(PlaitError, match=r"case's 2 inputs.*holds 6 values"):
        saved.load_inputs(job(input_folder=str(tmp_path)), case("", ""))


def timing(path, name="old", case_id=3):
    node = Node(name=name, backend="cpu", saved_timings=str(path))
    return saved.load_timing(job(node, tasks=("performance",)), case("", case_id=case_id), node)


def test_timings_from_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    sheet = book.create_sheet("statistic")
    sheet.append(["a title"])
    sheet.append(["编号", "a_Device性能\uff08us\uff09", "a_端到端性能(us)", "b_端到端性能(us)"])
    sheet.append(["3", 2, " 5.0", 7])
    sheet.append([])
    sheet.append([4, 0, None, 1])
    book.save(path := tmp_path / "old.xlsx")
    assert timing(path, "a") == Timing(device=2e-6, wall=5e-6)
    assert timing(path, "b") == Timing(wall=7e-6)
    with pytest.raises(PlaitError, match="no timing of case 4"):
        timing(path, "a", case_id=4)
    with pytest.raises(PlaitError, match="has timings of a, b"):
        timing(path)


def test_timings_from_a_json_report(tmp_path):
    runs = [{"node": "cpu_0", "timing": {"wall": 2}}, {"node": "npu_0", "timing": {"wall": 1}}]
    runs.append({"node": "gpu_0", "timing": None})
    report = {"format": "plait-test-report", "version": 1, "cases": [{"id": 3, "runs": runs}]}
    (path := tmp_path / "old.json").write_text(json.dumps(report), "utf-8-sig")
    assert (timing(path).wall, timing(path, "cpu_0").wall) == (1, 2)
    with pytest.raises(PlaitError, match="no timing of case 3 for gpu_0"):
        timing(path, "gpu_0")
    node = Node(name="cpu_old", plugin_name="old", backend="cpu", saved_timings=str(path))
    assert saved.load_timing(job(node, tasks=("performance",)), case(""), node).wall == 2
    (path := tmp_path / "new.json").write_text(json.dumps({**report, "version": 2}))
    with pytest.raises(PlaitError, match="version is 2"):
        timing(path)


def test_a_zip_bomb_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "bomb.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**25))
    with pytest.raises(PlaitError, match="unpacks to 33554432 bytes"):
        timing(path)
