"""The formulas are checked against plain loops, written from the manual's tables."""

import json
import math
import tracemalloc
from types import SimpleNamespace

import pytest
import torch

from plait.errors import PlaitError
from plait.testkit.job import Job, Node
from plait.testkit.standards import catalog, values
from plait.testkit.standards.accuracy import compare_outputs
from plait.testkit.standards.options import as_number

NAN, INF = math.nan, math.inf
HALF, BRAIN, SINGLE, DOUBLE = torch.float16, torch.bfloat16, torch.float32, torch.float64
TYPED = {"single_bm": {"type": "high_precision"}}
TOLERANT = ["default", "single_bm", TYPED, "cv_fused_double_benchmark", "stand_quantize"]
EVERY = [*TOLERANT, "equal", "exact", "md5"]
DTYPES = [
    *(HALF, BRAIN, SINGLE, DOUBLE, torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu),
    *(torch.complex64, torch.complex128, torch.bool, torch.int8, torch.uint8, torch.int16),
    *(torch.int32, torch.int64, torch.uint16, torch.uint32, torch.uint64),
]


def job_with(**settings):
    return Job(case_file="cases.json", nodes=(Node(name="dut", backend="cpu"),), **settings)


def compare(acc, actual, expected, truth=None, **settings):
    case = SimpleNamespace(standard=SimpleNamespace(acc=acc))
    benchmark = {"output_0": expected if truth is None else truth}
    reference = ("ref", {"output_0": expected})
    return compare_outputs(
        job_with(**settings), case, {"output_0": actual}, reference, lambda: benchmark
    )


def check(*arguments, **settings):
    return compare(*arguments, **settings).outputs[0]


def relative_loop(dtype, ours, _, truth):
    limit = {HALF: 2**-10, BRAIN: 2**-7, SINGLE: 2**-13}[dtype]
    errors = [abs(a - g) / (abs(g) + 1e-7) for a, g in zip(ours, truth, strict=True)]
    return max(sum(errors) / len(errors) / limit, max(errors) / (10 * limit))


def typed_loop(limits):
    def loop(dtype, ours, _, truth):
        errors = [(a - g) / max(1, abs(g)) for a, g in zip(ours, truth, strict=True)]
        balance = {HALF: 2**-10, BRAIN: 2**-7, SINGLE: 2**-14}[dtype]
        return max(max(map(abs, errors)) / limits[dtype], abs(sum(errors)) / len(errors) / balance)

    return loop


def mixed_loop(rows):
    def loop(dtype, ours, _, truth):
        rtol, atol, limit = (rows | {SINGLE: (9.77e-4, 1.53e-5, 0.01)})[dtype]
        beyond, largest, facts = 0, 0, torch.finfo(dtype)
        for a, g in zip(ours, truth, strict=True):
            beyond += abs(a - g) > atol + rtol * abs(g)
            ulp = facts.eps * 2 ** math.floor(math.log2(max(abs(g), facts.smallest_normal)))
            largest = max(largest, abs(a - g) / max(limit, 32 * ulp))
        return max(largest, beyond / (len(ours) // 100))

    return loop


def double_loop(dtype, ours, theirs, truth):
    floor, small = {HALF: (2**-11, 2**-16), BRAIN: (2**-8, 2**-16), SINGLE: (2**-14, 2**-30)}[dtype]

    def figures(output):
        pairs = list(zip(output, truth, strict=True))
        large = [(abs(x - g), abs(g)) for x, g in pairs if abs(g) > floor]
        relative = [error / size for error, size in large]
        rms = math.sqrt(sum(error**2 for error, _ in large) / len(large))
        count = sum(abs(x - g) > small for x, g in pairs if abs(g) <= floor)
        return max(relative), sum(relative) / len(large), rms, count

    terms = zip(
        figures(ours), figures(theirs), (floor, floor, floor, 1), (10, 2, 2, 2), strict=True
    )
    return max(a / max(b, least) / limit for a, b, least, limit in terms)


@pytest.mark.parametrize(
    ("acc", "loop"),
    [
        ("single_bm", relative_loop),
        (TYPED, typed_loop({HALF: 2**-11, BRAIN: 2**-8, SINGLE: 2**-14})),
        ("high_performance", typed_loop({HALF: 2**-7, BRAIN: 2**-6, SINGLE: 2**-11})),
        (
            "mixed_tolerance_bm",
            mixed_loop({HALF: (1.95e-3, 1.95e-3, 0.1), BRAIN: (1.56e-2, 1.56e-2, 1)}),
        ),
        (
            "mixed_tolerance_bm_v2",
            mixed_loop({HALF: (1e-3, 1e-3, 0.1), BRAIN: (7.8e-3, 7.8e-3, 0.1)}),
        ),
        ("cv_fused_double_benchmark", double_loop),
    ],
)
@pytest.mark.parametrize("dtype", [HALF, BRAIN, SINGLE])
def test_formulas_agree_with_plain_loops(acc, loop, dtype, monkeypatch):
    monkeypatch.setattr(values, "CHUNK", 64)
    torch.manual_seed(1)
    verdicts = set()
    for trial in range(40):
        truth = torch.randn(3, 100, dtype=DOUBLE) * 10.0 ** torch.randint(-3, 1 + trial % 4, (100,))
        noise = 2.0 ** -(trial % 20) * (torch.randn(3, 100) if trial < 20 else torch.rand(3, 100))
        ours = (truth + noise * (truth if trial % 3 else 0.1)).to(dtype)
        theirs = truth.to(dtype) if loop is double_loop else truth
        share = loop(dtype, *(x.flatten().tolist() for x in (ours, theirs, truth)))
        result = check(acc, ours, theirs, truth)
        if not torch.equal(ours, theirs):
            assert result.metrics["error_to_limit"] == pytest.approx(share)
        assert result.passed == (share <= 1)
        verdicts.add(result.passed)
    assert verdicts == {True, False}


@pytest.mark.parametrize("acc", EVERY)
def test_identical_outputs_pass_and_one_wrong_element_is_found_in_every_dtype(acc):
    for dtype in DTYPES:
        right, wrong = torch.ones(2, 3), torch.ones(2, 3)
        wrong[1, 1] = 0 if dtype == torch.bool else 64
        assert check(acc, right.to(dtype), right.to(dtype)).passed
        result = check(acc, wrong.to(dtype), right.to(dtype))
        assert (result.passed, result.worst.index) == (False, [1, 1]), dtype
        assert result.worst.actual != result.worst.expected
        assert check(acc, wrong[1, 1].to(dtype), right[1, 1].to(dtype)).worst.index == []
        assert check(acc, right[:0].to(dtype), wrong[:0].to(dtype)).passed


@pytest.mark.parametrize("acc", EVERY)
def test_nan_and_inf_match_by_position_and_hide_nothing(acc):
    expected = torch.tensor([NAN, INF, -INF, 1, 2])
    assert check(acc, expected.clone(), expected).passed
    for position, value in [(0, 0), (0, INF), (1, -INF), (2, NAN), (3, NAN), (3, INF), (4, 3)]:
        actual = expected.clone()
        actual[position] = value
        result = check(acc, actual, expected)
        assert (result.passed, result.worst.index) == (False, [position])
        assert sum(result.error_histogram) == 5
        assert all(map(math.isfinite, result.error_profile))


@pytest.mark.parametrize("acc", TOLERANT)
def test_rounding_passes_beside_nan_and_where_a_finer_reference_overflows(acc):
    expected = torch.tensor([NAN, -INF, 1.0001, 65520, -1e9], dtype=DOUBLE)
    assert check(acc, expected.to(HALF), expected).passed
    assert not check(acc, torch.tensor([INF], dtype=HALF), torch.tensor([65519.0])).passed


def test_double_benchmark_takes_the_class_of_either_reference():
    theirs, truth = torch.tensor([INF, 1, 2]), torch.tensor([5.0, NAN, 2])
    assert check("double_benchmark", torch.tensor([INF, NAN, 2]), theirs, truth).passed
    assert check("double_benchmark", torch.tensor([5.0, 1, 2]), theirs, truth).passed
    assert not check("double_benchmark", torch.tensor([NAN, 1, 2]), theirs, truth).passed


def test_only_md5_tells_zeros_apart_and_only_equal_takes_another_dtype():
    zero = torch.zeros(1)
    assert [check(acc, -zero, zero).passed for acc in EVERY[-3:]] == [True, True, False]
    assert [check(acc, zero.half(), zero).passed for acc in EVERY[-3:]] == [True, False, False]
    assert "dtype is int32" in check("default", zero.int(), zero).message
    assert "shape is [1, 1]" in check("default", zero[None], zero).message


def test_integers_are_exact_unless_something_says_otherwise():
    low, high = torch.tensor([-128, 126], dtype=torch.int8), torch.tensor([-127, 127]).char()
    assert not check("single_bm", low, high).passed
    assert check("stand_quantize", low, high).passed
    assert check("default", low, high, standard_options={"int8_max_diff": "1"}).passed
    assert not check("stand_quantize", low[:1], high[1:]).passed  # 255 apart, or 1 if it wraps
    big = torch.tensor([2**62])
    assert check("default", big + 1, big).worst.actual == str(2**62 + 1)
    assert check("stand_quantize", big - 1, big).passed
    top = torch.tensor([2**64 - 1], dtype=torch.uint64)
    assert not check("equal", top, torch.tensor([-1])).passed


@pytest.mark.parametrize("dtype", [BRAIN, torch.complex64, torch.int64])
def test_strides_do_not_matter(dtype, monkeypatch):
    monkeypatch.setattr(values, "CHUNK", 16)
    expected = (torch.arange(3 * 5 * 7) % 50).reshape(3, 5, 7).to(dtype)
    actual = expected.permute(2, 0, 1).contiguous().permute(1, 2, 0)
    assert check("exact", actual, expected).passed
    actual[2, 4, 6] += 100
    result = check("default", actual, expected)
    assert result.worst.index == [2, 4, 6]
    assert result.error_profile == [0] * 63 + [100]


def test_a_large_output_is_never_copied_whole():
    expected = torch.ones(1000, 2000).T
    actual = expected + 1
    tracemalloc.start()
    assert not check("default", actual, expected).passed
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < expected.nbytes / 3


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("single_bm", {"fp32_thd": "1e-1"}),
        ("single_bm", {"fp32_error": "2**-4", "float32_eb": 0.1}),
        ("mixed_tolerance_bm", {"fp32_rtol": "1e-1"}),
        ("mixed_tolerance_bm", {"required_matched_ratio": 0}),
        ("mixed_tolerance_bm", {"output_dtype_overrides": {"0": "bf16"}}),
        (
            "double_benchmark",
            {"max_re_ration": 99, "avg_re_ratio": 99, "root_mean_squared_radio": 99},
        ),
    ],
)
def test_overrides_work_from_the_case_and_from_the_job(name, options):
    pair = torch.full((4,), 1.005), torch.ones(4)
    assert not check(name, *pair).passed
    assert check({name: options}, *pair).passed
    texts = {key: x if isinstance(x, str) else json.dumps(x) for key, x in options.items()}
    assert check(name, *pair, standard_options=texts).passed


def test_the_job_overrides_the_case_and_a_dtype_overrides_all():
    pair = torch.full((4,), 1.005), torch.ones(4)
    assert not check({"default": {"fp32_rtol": 1}}, *pair, standard_options={"rtol": "0"}).passed
    assert not check({"default": {"fp32_rtol": 0, "rtol": 1}}, *pair).passed
    assert not check("default", *(x.double() for x in pair)).passed
    assert check({"default": {"rtol": 0.1}}, *(x.double() for x in pair)).passed


def test_numbers_are_read_without_eval():
    read = {"2**-10": 2**-10, "3 * 2^(-2)": 0.75, " 1e-1": 0.1, "9**9**9": None, "exit()": None}
    read |= {"10**999": None, "-2**2": None, "": None, "0**-1": None}
    assert {text: as_number(text) for text in read} == read


@pytest.mark.parametrize(
    ("acc", "message"),
    [
        ({"default": {"fp16_rtoll": 1}}, "no option 'fp16_rtoll'; the nearest is fp16_rtol"),
        ({"default": {"rtol": "nan"}}, "rtol is 'nan'"),
        ({"default": {"required_matched_ratio": 99}}, "from 0 to 1"),
        ({"default": {"output_dtype_overrides": {"0": "int8"}}}, "positions of outputs"),
        ({"default": {"thd": 1}}, "no option 'thd'"),
        ({"equal": {"rtol": 1}}, "takes no options"),
        ("random_bm", "--map-standard random_bm="),
        ({"single_bm": {"type": "vector_fused"}}, "--map-standard vector_fused="),
        ("singel_bm", "nearest is single_bm.*--map-standard"),
        ({"equal": {}, "md5": {}}, "allowed: a name"),
    ],
)
def test_what_cannot_be_judged_is_an_error(acc, message):
    with pytest.raises(PlaitError, match=message):
        compare(acc, torch.ones(1), torch.ones(1))


@pytest.mark.parametrize(
    ("acc", "settings", "label", "is_inferred"),
    [
        ("single_bm", {}, "single_bm", False),
        ({"single_bm": {}}, {}, "single_bm:high_precision", True),
        ("md5", {}, "md5", True),
        ("double_benchmark", {}, "double_benchmark", True),
        ("cv_fused_double_benchmark", {}, "cv_fused_double_benchmark", False),
        ({"random_bm": {"p": 1}}, {"standard": "equal"}, "equal", False),
        (
            {"random_bm": {"p": 1}},
            {"standard_map": {"random_bm": "md5"}},
            "md5 for random_bm",
            True,
        ),
        (
            {"single_bm": {"type": "vector_fused"}},
            {"standard_map": {"vector_fused": "single_bm"}},
            "single_bm for vector_fused",
            False,
        ),
    ],
)
def test_labels(acc, settings, label, is_inferred):
    result = compare(acc, torch.ones(1), torch.ones(1), **settings)
    assert (result.standard, result.is_inferred) == (label, is_inferred)


def test_a_benchmark_is_wanted_by_the_standard_that_is_used():
    text = json.dumps({"standard": {"acc": {"double_benchmark": {}}}})
    assert catalog.wants_benchmark(job_with(), text)
    assert not catalog.wants_benchmark(job_with(standard="equal"), text)
    assert catalog.wants_benchmark(job_with(standard_map={"default": "double_benchmark"}), "{}")
    assert not catalog.wants_benchmark(job_with(), '{"standard": 3}')
