"""The core on its own, under the sanitizers, and through many interleavings."""

import subprocess

import numpy as np
import pytest
from own_plans import two_rings
from sanitized_builds import SANITIZERS, build_all
from stress_script import Script, large_script, mixed_script

from plait._runtime.planning import proved

pytestmark = pytest.mark.sanitizers


@pytest.fixture(scope="module")
def stress():
    builds = build_all()

    def run(sanitizer, mode, script, number):
        # Older sanitizers cannot live with the address randomisation of newer kernels.
        command = ["setarch", "-R", builds[sanitizer] / "stress", mode, script]
        return subprocess.run([*command, str(number)], capture_output=True, text=True, timeout=200)

    return run


def passes(result):
    assert (result.returncode, result.stderr) == (0, "")
    return int(result.stdout)


@pytest.mark.parametrize("sanitizer", SANITIZERS)
@pytest.mark.parametrize(("ranks", "hosts"), [(2, 1), (3, 1), (5, 1), (4, 4), (5, 2)])
def test_ranks_and_progress_threads_under_a_sanitizer(stress, sanitizer, ranks, hosts, tmp_path):
    script = mixed_script(ranks, ranks, hosts).save(tmp_path / "script")
    assert passes(stress(sanitizer, "threads", script, 12)) == 12


@pytest.mark.parametrize("sanitizer", SANITIZERS)
@pytest.mark.parametrize("hosts", [1, 2])
def test_worker_threads_under_a_sanitizer(stress, sanitizer, hosts, tmp_path):
    script = large_script(3, hosts, two_rings(3)).save(tmp_path / "script")
    assert passes(stress(sanitizer, "threads", script, 6)) == 6


@pytest.mark.parametrize(("ranks", "hosts"), [(2, 1), (3, 1), (4, 1), (3, 3), (4, 2)])
def test_staging_is_reused_safely_however_far_a_rank_runs_ahead(stress, ranks, hosts, tmp_path):
    script = mixed_script(ranks, 10 + ranks, hosts).save(tmp_path / "script")
    assert passes(stress("asan", "random", script, 60)) == 60


def back_to_back_calls():
    rng, script = np.random.default_rng(1), Script(2)
    for call in (("broadcast", "star"), ("gather", "star"), ("all_reduce", "one_shot")):
        script.collective(*call, rng, limit=300)
    return script


def test_every_order_of_back_to_back_calls(stress, tmp_path):
    assert passes(stress("asan", "all", back_to_back_calls().save(tmp_path / "s"), 50_000)) > 50


def test_the_search_finds_the_overrun_of_a_plan_without_its_barrier(stress, tmp_path, monkeypatch):
    monkeypatch.setattr(proved, "with_barrier", lambda plan: plan)
    script = Script(2)
    script.collective("broadcast", "star", np.random.default_rng(0), limit=2000)
    assert "failed" in stress("asan", "all", script.save(tmp_path / "script"), 50_000).stderr


def test_every_order_of_messages(stress, tmp_path):
    """A small message overtakes a large one whose receive is posted only afterwards."""
    small, large, answer = (2, 1, 5000), (1, 2, 66_000), (1, 3, 8)
    script = Script(2)
    script.batch(0, [(1, 1, *large), (1, 1, *small), (0, 1, *answer)])
    script.batch(1, [(0, -1, *small), (1, 0, *answer)])
    script.batch(1, [(0, 0, *large)])
    assert passes(stress("asan", "all", script.save(tmp_path / "script"), 50_000)) > 50


def test_cells_come_back_however_an_exchange_interleaves(stress, tmp_path):
    script = Script(2)
    for sizes in ((70_000, 70_000), (66_000, 3000), (9000, 90_000), (8192, 0), (0, 40_000)):
        for rank in range(2):
            peer = 1 - rank
            script.batch(rank, [(1, peer, 0, rank, sizes[rank]), (0, peer, 0, peer, sizes[peer])])
    assert passes(stress("asan", "random", script.save(tmp_path / "script"), 200)) == 200
    assert passes(stress("tsan", "threads", tmp_path / "script", 12)) == 12
