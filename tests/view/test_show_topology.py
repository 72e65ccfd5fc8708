"""`plait show --topology`."""

import sys

import pytest
from drawn_plans import racing

from plait import build_plan, save_plan
from plait.cli import main


@pytest.mark.parametrize(
    ("plan", "status", "words"),
    [
        (build_plan("all_gather", "ring", 4), 0, "3 steps, bandwidth 1.33333, 50.0% of the bound"),
        (racing(4), 1, "shown only for a schedule without findings"),
        (build_plan("all_gather", "ring", 3), 2, "x.plan: the schedule has 3 ranks"),
    ],
)
def test_a_schedule_is_scored_if_it_is_sound_and_fits(
    tmp_path, monkeypatch, capsys, plan, status, words
):
    monkeypatch.chdir(tmp_path)
    save_plan(plan, "x.plan")
    monkeypatch.setattr(sys, "argv", ["plait", "show", "x.plan", "--topology", "ring:4"])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == status
    page = tmp_path / "plait.html"
    assert words in (capsys.readouterr().err if status == 2 else page.read_text("utf-8"))
    assert page.exists() == (status != 2)
