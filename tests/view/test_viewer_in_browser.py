"""The page in headless Chromium. Input is real; only a task's place is asked of the scripts."""

from dataclasses import replace

from drawn_plans import circular_wait, drawing, full_channels, full_fifos, racing, transfers

from plait import build_plan
from plait._formats.terms import FileTerms
from plait.algorithms.cost import critical_path
from plait.algorithms.topology import Topology
from plait.plan import Builder
from plait.plan.finding import Finding
from plait.synthesis import Topology as Network
from plait.synthesis import score, synthesize, traffic
from plait.view.schedule import Drawing

PLACE = """task => {
  const box = viewer.chart.boxOf(task), canvas = byId("canvas").getBoundingClientRect();
  return box && [canvas.x + box.x + box.width / 2, canvas.y + box.y + box.height / 2, box.width];
}"""
# The pixels of the task's box, and of its outline, that have one of the page's colours.
PIXELS = """async ([task, colour]) => {
  await new Promise(requestAnimationFrame);
  const { x, y, width, height } = viewer.chart.boxOf(task);
  const copy = new OffscreenCanvas(width + 6, height + 6).getContext("2d");
  copy.drawImage(byId("canvas"), 3 - Math.round(x), 3 - Math.round(y));
  const { data } = copy.getImageData(0, 0, width + 6, height + 6);
  const wanted = viewer.chart.palette[colour].match(/\\d+/g);
  const isWanted = (at) => wanted.every((part, index) => Math.abs(data[at + index] - part) < 12);
  return data.filter((_, at) => at % 4 === 0 && isWanted(at)).length;
}"""


def place(page, task):
    return page.evaluate(PLACE, task)


def has_colour(page, task, colour):
    return page.evaluate(PIXELS, [task, colour]) > 8


def click(page, selector):
    """Without Playwright's wait for the element to keep still, which costs several frames."""
    page.click(selector, force=True)


def lanes(page):
    return page.evaluate("viewer.chart.lanes.rows.map(lane => `${lane.rank}: ${lane.name}`)")


def highlighted(page):
    return page.evaluate("[[...viewer.chart.focus.tasks], viewer.chart.focus.links]")


def test_tasks_answer_to_the_mouse_and_the_keys(show):
    page = show(drawing(build_plan("all_reduce", "ring", 4)))
    assert page.inner_text("#verdict") == "no findings" and page.is_hidden("#chooser")
    assert all(has_colour(page, *pair) for pair in enumerate(["copy", "signal", "wait", "reduce"]))
    x, y, width = place(page, 3)
    page.mouse.move(x, y)
    assert "reduce by rank 0 (task 3)" in page.inner_text("#tooltip")
    page.mouse.click(x, y)
    assert "rank 1 scratch[1]" in page.inner_text("#task")
    for key, task in [("ArrowLeft", "wait by rank 0"), ("Enter", "signal by rank 3")]:
        page.keyboard.press(key)
        assert page.inner_text("#task").startswith(task)

    page.mouse.wheel(0, -300)
    assert has_colour(page, 3, "reduce")
    zoomed_x, _, zoomed_width = place(page, 3)
    assert zoomed_width > 2 * width and abs(zoomed_x - x) < 3
    page.mouse.down(), page.mouse.move(x - 50, y), page.mouse.up()
    assert abs(place(page, 3)[0] - (zoomed_x - 50)) < 1
    page.keyboard.press("0")
    assert place(page, 3) == [x, y, width]

    light = page.evaluate("viewer.chart.palette.reduce")
    click(page, "#theme")
    assert page.evaluate("viewer.chart.palette.reduce") != light and has_colour(page, 3, "reduce")


def test_the_critical_path_and_an_output_are_traced(show):
    plan = Builder("reduce", 3, root=0, lengths="uniform", chunks=10)
    root, *others = plan.ranks
    first, second = (root.receive(rank.send(rank.input, to=root)) for rank in others)
    root.reduce([root.input[:4], first[:4], second[:4]], root.output[:4])
    root.reduce([first[4:], first[4:]], root.output[4:])
    plan = plan.build()
    page = show(drawing(plan))

    page.select_option("#axis", "time")
    click(page, "#show-path")
    path = critical_path(plan, Topology.one_host(3), 64 << 10)
    assert highlighted(page)[0] == path.tasks and has_colour(page, path.tasks[0], "critical")
    assert f"{max(path.ends) / 1e6:.4g} µs through {len(path.tasks)} tasks" in page.inner_text(
        "#path"
    )

    page.select_option("#output-range", label="rank 0 output[0:4]")
    held = page.locator(".contributions li")
    assert held.all_inner_texts() == [f"rank {rank} input[0:4]" for rank in range(3)]
    page.fill("#output-unit", "7"), page.keyboard.press("Enter")
    assert held.all_inner_texts() == ["rank 1 input[4:10] \N{MULTIPLICATION SIGN} 2"]
    copy, reduce = highlighted(page)[0]
    assert (plan.rank_of(copy), plan.task(reduce).destinations[0].start) == (1, 4)
    assert has_colour(page, copy, "traced")
    click(page, "#origin .chain .link")
    assert page.inner_text("#task").startswith(f"copy by rank 1 (task {copy})")


def test_a_click_on_a_race_brings_its_pair_into_view(show):
    racy = drawing(racing(100))
    pair = racy.findings[0].tasks
    reader = max(pair, key=racy.plan.rank_of)
    page = show(racy)
    assert not has_colour(page, reader, "bad")
    click(page, ".card")
    assert highlighted(page) == [[*pair], [[*pair]]] and len(lanes(page)) == 2
    assert all(has_colour(page, task, "bad") for task in pair)
    page.keyboard.press("Escape")
    assert page.get_attribute(".card", "aria-pressed") == "false" and len(lanes(page)) == 100

    page.fill("#ranks", "0-80")
    assert place(page, reader) is None
    click(page, f".places .link:has-text('task {reader} ')")
    assert page.input_value("#ranks") == "0-80, 99" and has_colour(page, reader, "copy")


def test_faulty_schedules_share_a_page(show):
    copy = transfers(1, in_turn=False)
    page = show(
        drawing(circular_wait()),
        drawing(full_channels()),
        drawing(replace(copy, slices=replace(copy.slices, start=[0, 5]))),
        Drawing("torn", None, [Finding("malformed", "line 3 is cut short", ("a.xml:3",))]),
        drawing(replace(copy, stream_ranks=[7, 7])),
        drawing(Builder("barrier", 1).build()),
    )
    assert has_colour(page, 0, "bad") and page.evaluate("viewer.chart.focus") is None
    click(page, ".card")
    assert sorted(highlighted(page)[1]) == [[task, (task + 1) % 6] for task in range(6)]
    assert has_colour(page, 1, "bad") and "never runs" in page.inner_text("#task")

    page.select_option("#chooser", index=1)
    page.locator("#scroller").press("n")
    assert sorted(highlighted(page)[1]) == [[1, 2], [2, 5], [5, 6], [6, 1]]
    page.select_option("#chooser", index=2)
    assert "out-of-bounds" in page.inner_text(".card") and has_colour(page, 0, "bad")
    for index, words in [(3, "line 3 is cut short"), (4, "stream 0 has rank 7")]:
        page.select_option("#chooser", index=index)
        click(page, ".card")
        assert words in page.inner_text("#findings") and page.is_hidden("#picture")
    page.select_option("#chooser", index=5)
    page.locator("#scroller").press("ArrowRight")
    assert lanes(page) == ["0: 0 streams"]


def test_thousands_of_streams_are_packed_or_collapsed(show):
    page = show(drawing(transfers(1000, in_turn=True)), drawing(transfers(2000, in_turn=False)))
    assert lanes(page) == ["0: stream 0", "0: 1000 streams"]
    page.select_option("#chooser", index=1)
    assert lanes(page) == ["0: 2000 streams"]
    page.mouse.click(30, place(page, 0)[1])
    assert len(lanes(page)) == 2000
    click(page, "#fold")
    assert len(lanes(page)) == 1


def test_64_ranks_can_be_searched_and_filtered(show):
    plan = build_plan("all_reduce", "ring", 64)
    page = show(Drawing("ring", plan, []))
    page.keyboard.press("/"), page.keyboard.insert_text("TASK 24255"), page.keyboard.press("Enter")
    assert page.inner_text("#matches") == "1 of 1" and has_colour(page, 24255, "copy")
    page.fill("#ranks", "2 - 3, 63")
    assert [lane.split(":")[0] for lane in lanes(page)] == ["2", "3", "63"]
    page.fill("#ranks", "64")
    assert page.get_attribute("#ranks", "aria-invalid") == "true" and len(lanes(page)) == 3
    page.select_option("#output-rank", "63")
    page.select_option("#output-range", label="rank 63 output[17]")
    held = page.locator(".contributions li").all_inner_texts()
    assert held == [f"rank {rank} input[17]" for rank in range(64)]


def test_a_file_keeps_its_terms_and_its_text_stays_text(show):
    text = "</script><!--<img src=x onerror=alert(1)>{{ 1 }}&amp;\"'é"

    class Hostile(FileTerms):
        def range(self, part):
            return f"range {text}"

    plan = racing()
    terms = Hostile([f"block {text}"] * 2, [f"flag {text}"], text)
    plan = replace(plan, origins=[f"at {text}"] * len(plan.origins), terms=terms)
    hostile = Drawing(text, plan, [Finding("race", text, (text,), (0,))], [text], [text])
    page = show(hostile, hostile._replace(title="\udcff"))
    click(page, ".card")
    page.select_option("#output-range", index=1)
    assert page.inner_text("#findings").count(text) == 4
    for name in ("at", "block", "range"):
        assert f"{name} {text}" in page.inner_text("#task")
    page.locator("#scroller").press("ArrowRight")
    assert f"flag {text}" in page.inner_text("#task")
    assert text in page.inner_text("#chooser") and page.locator("img").count() == 0


def test_a_hang_on_full_fifos_is_drawn_as_a_deadlock_in_each_layout(show, tmp_path):
    page = show(*full_fifos(tmp_path / "fifos.xml"))
    for layout in range(2):
        page.select_option("#chooser", index=layout)
        assert page.evaluate("viewer.plan.tasks.runs") == 2 * ([1] * 4 + [0] * 8)
        assert "never finishes" in page.inner_text("#path")
        click(page, ".card")
        assert sorted(highlighted(page)[1]) == [[4, 6], [6, 16], [16, 18], [18, 4]]
        assert "its stream is stuck here" in page.inner_text("#task")


def route(page):
    return sorted(page.locator(".route .hop title").all_text_contents())


def test_one_chunk_of_a_forest_is_followed(show):
    plans = [synthesize("torus:4x4", name).plan for name in ("all_gather", "all_reduce")]
    page = show(*map(drawing, plans))
    page.select_option("#chunk-rank", "5")
    page.fill("#chunk-unit", "1")
    unit = 5 * plans[0].collective.chunks + 1
    assert route(page) == sorted(
        f"rank {task.sources[0].rank} → rank {part.rank}"
        for task in plans[0]
        for part in task.destinations
        if part.rank != task.sources[0].rank and 0 <= unit - part.start < part.length
    )
    assert "15 transfers, at most 4 hops" in page.inner_text("#journey")
    assert has_colour(page, highlighted(page)[0][0], "traced")
    page.fill("#chunk-unit", "999")
    assert "This input has units 0 to" in page.inner_text("#journey") and not route(page)

    page.select_option("#chooser", index=1)
    click(page, "#follow")
    assert "30 transfers, at most 8 hops" in page.inner_text("#journey")


def test_the_traffic_and_the_load_on_the_links_are_shown(show):
    plan, switch = build_plan("all_gather", "ring", 3), "<img src=x>"
    network = Network(3, [(0, switch, 1), (1, switch, 2), (2, switch, 2)], [switch])
    page = show(drawing(plan)._replace(score=score(plan, network)), drawing(racing()))
    assert page.is_hidden("#links-panel") and "1 unit in all" in page.inner_text("#matrix-cell")

    page.select_option("#chooser", index=0)
    matrix = traffic(plan).matrix
    pairs = page.evaluate("viewer.plan.traffic.pairs")
    assert [matrix[pair[0], pair[1]] for pair in pairs] == [pair[2] for pair in pairs] == [2] * 3
    page.click("#matrix", position={"x": 80, "y": 40}, force=True)
    assert page.inner_text("#matrix-cell") == "rank 0 → rank 1: 2 units"
    assert [plan.task(task).destinations[-1].rank for task in highlighted(page)[0]] == [1, 1]
    rows = [" ".join(row.split()) for row in page.locator(".loads li").all_inner_texts()]
    assert rows[0] == f"0 → {switch} 100% 2 units at 1"
    assert len(rows) == 6 and rows[-1].endswith("50% 2 units at 2")
