"""The pipeline on Celery: a real Redis, and real workers that share no folder."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from process_checks import alive

from plait.testkit import pipeline
from plait.testkit.engines.celery import CeleryEngine, case_record, engine, heartbeats, tasks
from plait.testkit.engines.celery.broker import Broker
from plait.testkit.engines.celery.case_record import CaseRecord, WithdrawnError
from plait.testkit.job import Job
from plait.testkit.options import parse_node
from plait.testkit.pipeline import CaseRequest, PipelineStep, StepRequest, WorkerId

PASSWORD = "open;sesame"  # Celery takes a ";" for the end of a URL.
APART = ("dut=cpu,host=box1,devices=0,1", "ref=cpu,host=box2")
PLAIT = [sys.executable, "-m", "plait"]
# A farm has locks of its own, so that other tests on this machine cannot hold up its steps.
WORKER = """
import pathlib, runpy, sys
from plait.testkit.engines.celery import server, shared_worker
shared_worker.LOCKS = pathlib.Path(sys.argv.pop(1))
server.BROKER_WAIT_SECONDS = int(sys.argv.pop(1))
runpy.run_module("plait", run_name="__main__")
"""
PLUGIN = """
import ctypes, os, time
from pathlib import Path
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi

HERE = Path(__file__).parent

@register("double")
class Double(BaseApi):
    def __call__(self, input_data, with_output=False):
        [x], trouble, start = input_data.args, self.api_name, time.time()
        def note(end):
            case = self.task_result.case_config.id
            with open(HERE / "calls", "a") as calls:
                where = Path.cwd().name, self.device_id, os.getpid()
                print(case, self.name, *where, start, end, file=calls)
        y = x * 2
        if trouble == "slow":
            time.sleep(0.02)
        note(time.time())
        if self.name == "dut" and trouble == "segfault":
            ctypes.string_at(0)
        if self.name == "dut" and trouble == "hang" and not (HERE / "mended").exists():
            time.sleep(1000)
        if self.name == "ref" and trouble == "wrong":
            y[-1] += 1
        return y
"""


def cases(*troubles, size=5):
    x = {"name": "", "type": "tensor", "dtype": "fp32", "shape": [size], "range_values": [1, 2]}
    return [
        {"id": number, "name": trouble, "api_type": "double", "inputs": [x]}
        for number, trouble in enumerate(troubles)
    ]


def calls():
    lines = Path("calls").read_text().split("\n")[:-1] if Path("calls").exists() else []
    fields = ("case", "node", "worker", "device", "pid", "start", "end")
    return [SimpleNamespace(**dict(zip(fields, line.split(), strict=True))) for line in lines]


def until(condition):
    deadline = time.monotonic() + 120
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


@contextmanager
def process(command, **options):
    with subprocess.Popen(command, text=True, **options) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def running_farm(folder):
    if shutil.which("redis-server") is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs redis-server on PATH")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"redis://:{PASSWORD}@127.0.0.1:{port}/1"
    with ExitStack() as stack:
        settings = ["--bind", "127.0.0.1", "--port", str(port), "--requirepass", PASSWORD]
        command = ["redis-server", *settings, "--save", "", "--dir", folder]
        broker, started = Broker(url), []

        def start_server():
            server = stack.enter_context(process(command, stdout=subprocess.PIPE))
            assert any("Ready to accept" in line for line in server.stdout)
            return server

        def add_worker(host, patience=30):
            plait = [sys.executable, "-c", WORKER, folder, str(patience)]
            name = f"{host}-{len(started)}"
            (home := folder / name / "tmp").mkdir(parents=True)
            worker = stack.enter_context(
                process(
                    [*plait, "worker", "--broker", url, "--host", host, "--devices", "0,1"],
                    cwd=home.parent,
                    env={**os.environ, "TMPDIR": str(home), "CELERY_BROKER_URL": "memory://"},
                    stderr=stack.enter_context((home.parent / "log").open("w")),
                )
            )
            worker.home, worker.log = home.parent, (home.parent / "log").read_text
            worker.host = host
            started.append(worker)
            return worker

        def workers(host=None):
            return [w for w in started if w.poll() is None and host in (None, w.host)]

        def await_workers():
            until(lambda: len(heartbeats.live_workers(broker)) == len(workers()))

        def leftovers():
            """All but the list of workers and the workers' heartbeats."""
            while True:
                live = heartbeats.live_workers(broker)
                own = {worker.id for worker in live} | {"workers"}
                queues = [queue for worker in live for queue in worker.queues]
                keys = {key.decode() for key in broker.redis.keys("*")}
                # A worker is about to delete a late reply, or to give it a time to live.
                queues += [k for k in keys if ":replies:" in k and broker.redis.ttl(k) < 0]
                if keys.isdisjoint(queues):
                    return [key for key in keys if key.rpartition(":")[2] not in own]
                # A live worker has yet to take and drop the steps of withdrawn cases.
                until(lambda queues=queues: -1 not in map(broker.redis.ttl, queues))

        yield SimpleNamespace(
            url=url,
            server=start_server(),
            start_server=start_server,
            broker=broker,
            add_worker=add_worker,
            workers=workers,
            await_workers=await_workers,
            leftovers=leftovers,
        )


@pytest.fixture(scope="module")
def shared_farm(tmp_path_factory):
    with running_farm(tmp_path_factory.mktemp("farm")) as farm:
        yield farm


@pytest.fixture
def farm(shared_farm):
    return staffed(shared_farm, "box1", "box2")


def staffed(farm, *hosts):
    """A worker takes seconds to load PyTorch, so those that earlier tests left alive are kept."""
    for host in set(hosts) - {worker.host for worker in farm.workers()}:
        farm.add_worker(host)
    farm.await_workers()
    return farm


@pytest.fixture
def bare_farm(tmp_path_factory):
    with running_farm(tmp_path_factory.mktemp("farm")) as farm:
        yield farm


@contextmanager
def background_run(farm, cases, *arguments, nodes=("dut=cpu", "ref=cpu")):
    """The same job as the `kit` fixture's, so that the one can resume the other."""
    Path("cases.json").write_text(json.dumps(cases))
    Path("plugin.py").write_text(PLUGIN)
    command = [*PLAIT, "test", "cases.json", "--plugin", "plugin.py", "--broker", farm.url]
    command += ["--json", "background.json", *arguments, *(f"--node={node}" for node in nodes)]
    with process(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        yield run


def background_statuses():
    return {c["id"]: c["status"] for c in json.loads(Path("background.json").read_text())["cases"]}


def messages_sent(farm):
    return farm.broker.redis.info("commandstats").get("cmdstat_lpush", {"calls": 0})["calls"]


def all_cases_wait_for_dut(farm):
    """Behind a hung step this lasts, whereas a count of running steps may only dip."""
    before, seen = messages_sent(farm), Counter((call.case, call.node) for call in calls())
    begun = [case for case, node in seen if node == "ref" and not seen[case, "dut"]]
    if len(farm.broker.redis.keys("*:case:*")) != len(begun) + 1:
        return False
    time.sleep(1)  # The reference's last call has yet to be answered.
    return messages_sent(farm) == before


def hung_call(case):
    return until(lambda: next((c for c in calls() if (c.case, c.node) == (case, "dut")), None))


def await_clean(farm, was_killed=False):
    until(lambda: not alive(call.pid for call in calls()))
    until(lambda: not [path for w in farm.workers() for path in w.home.glob("tmp/plait-*/*")])
    while keys := farm.leftovers():
        assert was_killed and -1 not in map(farm.broker.redis.ttl, keys), keys  # They will expire.
        farm.broker.redis.delete(*keys)


def test_nodes_run_where_they_are_placed_and_each_trouble_costs_one_case(kit, farm):
    troubles = cases("fine", "segfault", "fine", "hang", "wrong", "fine", "fine")
    run = kit(troubles, "--broker", farm.url, "--timeout", 15, nodes=APART, plugin=PLUGIN)
    assert run.statuses == ["pass", "crash", "pass", "timeout", "fail", "pass", "pass"], run.errors
    places = {(call.node, call.worker[:4], call.device) for call in calls()}
    assert places == {("dut", "box1", "0"), ("dut", "box1", "1"), ("ref", "box2", "0")}
    assert PASSWORD not in run.output + run.errors + Path("report.json").read_text()
    await_clean(farm)


def test_outputs_travel_in_chunks_and_inputs_do_not(kit, farm):
    size = 3_000_001
    before = farm.broker.redis.info("stats")["total_net_input_bytes"]
    run = kit(cases("fine", "wrong", size=size), "--broker", farm.url, nodes=APART, plugin=PLUGIN)
    assert run.statuses == ["pass", "fail"], run.errors
    assert run.cases[1]["comparisons"][0]["outputs"][0]["worst"]["index"] == [size - 1]
    sent = farm.broker.redis.info("stats")["total_net_input_bytes"] - before
    assert 2 * (4 + 8) * size < sent < 2.2 * (4 + 8) * size  # the reference's, and the benchmark's


def test_resume_sees_a_plugin_that_a_worker_loads_anew(kit, farm):
    options = cases("fine"), "--broker", farm.url, "--resume"
    assert kit(*options, plugin=PLUGIN).statuses == ["pass"]
    assert "1 from the earlier run" in kit(*options, plugin=PLUGIN).output
    edited = PLUGIN.replace("x * 2", 'x * (2 + (self.name == "dut"))')
    assert kit(*options, plugin=edited).statuses == ["fail"]


def test_outputs_too_large_for_the_broker_cost_their_case(kit, farm):
    large_and_small = cases("fine", size=5_000_000) + cases("fine", "fine")[1:]
    # Redis keeps a buffer for a while on each connection that has carried a chunk.
    until(lambda: farm.broker.redis.info("memory")["used_memory"] < 8 << 20)
    farm.broker.redis.config_set("maxmemory", "16mb")
    run = kit(large_and_small, "--broker", farm.url, nodes=APART, plugin=PLUGIN)
    farm.broker.redis.config_set("maxmemory", 0)
    assert run.statuses == ["error", "pass"], run.errors
    assert "no room" in run.cases[0]["message"]


def test_cases_without_hosts_are_spread_and_the_broker_holds_only_those_under_way(kit, farm):
    Path("plugin.py").write_text(PLUGIN)
    nodes = parse_node("dut=cpu"), parse_node("ref=cpu")
    job = Job(case_file="c", nodes=nodes, plugins=("plugin.py",))
    case_requests = [CaseRequest(c["id"], "", json.dumps(c), True) for c in cases(*["fine"] * 40)]
    statuses, keys = [], []
    with closing(CeleryEngine(job, farm.url)) as celery_engine:
        celery_engine.start()
        for case_request, reports in celery_engine.run(case_requests):
            statuses.append(pipeline.conclusion(case_request, reports).status)
            keys.append(farm.broker.redis.dbsize())
    assert statuses == ["pass"] * 40
    assert {call.worker[:4] for call in calls()} == {"box1", "box2"}
    assert len(calls()) == 3 * 40  # Both nodes and the benchmark, once each.
    assert max(keys) < 25
    await_clean(farm)


def test_timed_steps_overlap_none_of_another_run(kit, farm):
    with background_run(farm, cases(*["slow"] * 2000)) as other:
        until(calls)
        timing = ["--task", "performance", "--warm-up", 0, "--samples", 3]
        nodes = ("a=cpu,host=box1", "b=cpu,host=box2")
        run = kit(cases(*["slow"] * 3), "--broker", farm.url, *timing, nodes=nodes, plugin=PLUGIN)
        assert other.poll() is None
    assert [len(case["comparisons"]) for case in run.cases.values()] == [1, 1, 1], run.errors
    await_clean(farm, was_killed=True)
    everything = calls()
    for timed in (call for call in everything if call.node in ("a", "b")):
        start, end = float(timed.start), float(timed.end)
        assert [c for c in everything if float(c.start) < end and float(c.end) > start] == [timed]


def test_ctrl_c_leaves_nothing_behind_and_the_run_resumes(kit, farm):
    troubles, nodes = cases(*["fine"] * 8, "hang", *["fine"] * 5), ("dut=cpu,host=box1", APART[1])
    with background_run(farm, troubles, nodes=nodes) as first:
        hung_call("8")  # Issued once another has ended.
        first.send_signal(signal.SIGINT)
        assert first.wait(60) == 130
    kept = background_statuses()
    assert kept and 8 not in kept
    await_clean(farm)
    Path("calls").unlink()
    Path("mended").touch()
    run = kit(troubles, "--broker", farm.url, "--resume", nodes=nodes, plugin=PLUGIN)
    assert (run.exit, run.statuses) == (0, ["pass"] * 14)
    assert {int(call.case) for call in calls()} == set(range(14)) - kept.keys()


def test_saved_outputs_lie_in_the_folder_of_a_run_on_the_same_machine(kit, farm):
    both = cases("fine", "wrong")
    kit(both, "--broker", farm.url, "--save", "output", nodes=APART, plugin=PLUGIN)
    nodes = ("dut=cpu", "ref=saved:plait_output/output/ref")
    run = kit(both, "--broker", farm.url, nodes=nodes, plugin=PLUGIN)
    assert run.statuses == ["pass", "fail"], run.errors


@pytest.mark.parametrize("lost", [1, 7], ids=["of a start", "of a case"])
def test_a_lost_message_is_made_up_for(kit, farm, monkeypatch, lost):
    send, losses = tasks.Client.send, iter([False] * lost + [True])
    monkeypatch.setattr(tasks.Client, "send", lambda *a: next(losses, False) or send(*a))
    monkeypatch.setattr(engine, "MAX_UNHELD_BEATS", 6)
    monkeypatch.setattr(engine, "MAX_LOSSES", 20)  # To so hasty a run, a delay looks like a loss.
    run = kit(cases("fine", "fine"), "--broker", farm.url, plugin=PLUGIN)
    assert run.statuses == ["pass", "pass"], run.errors


def test_a_late_step_does_not_bring_a_withdrawn_case_back(bare_farm):
    key = "0123456789abcdef-1"
    with bare_farm.broker.redis.pipeline() as watcher:
        watcher.watch(f"plait:2:case:{key}")
        with pytest.raises(WithdrawnError):
            CaseRecord(bare_farm.broker, key).mark(PipelineStep("start", WorkerId(None)), False)
        watcher.multi()
        # This raises if the key was written, even if it has been deleted again.
        assert watcher.dbsize().execute() == [0]


def test_a_pickled_message_is_refused(kit, farm):
    class Touch:
        def __reduce__(self):
            return os.mkdir, (str(Path("unpickled").absolute()),)

    [box1] = [worker for worker in heartbeats.live_workers(farm.broker) if worker.host == "box1"]
    with tasks.make_app(farm.broker) as app:
        app.send_task(tasks.STEP, [Touch()], serializer="pickle", queue=box1.queue(), declare=[])
    until(lambda: "Refusing to deserialize" in farm.workers("box1")[0].log())
    assert not Path("unpickled").exists()
    assert kit(cases("fine"), "--broker", farm.url, nodes=APART, plugin=PLUGIN).exit == 0


@pytest.mark.parametrize(
    ("nodes", "plugin", "message"),
    [
        (("a=cpu,host=box3", "b=cpu"), PLUGIN, "node a (there are workers on box1, box2)"),
        (("a=cpu,host=box1,devices=1,2", "b=cpu"), PLUGIN, "--host box1 --devices 2"),
        (("a=cpu", "b=cpu"), "raise ValueError('unfit')", "unfit"),
    ],
    ids=["host", "device", "plugin"],
)
def test_what_no_worker_can_serve_is_refused(kit, farm, monkeypatch, nodes, plugin, message):
    monkeypatch.setattr(engine, "FIRST_WAIT_SECONDS", 0)
    run = kit(cases("fine"), "--broker", farm.url, nodes=nodes, plugin=plugin)
    assert (run.exit, run.statuses) == (2, [])
    assert message in run.errors
    assert farm.leftovers() == []


def test_a_killed_worker_costs_only_its_running_case(kit, farm):
    farm.add_worker("box2")  # A namesake, with a folder of its own.
    farm.await_workers()
    nodes = ("dut=cpu,host=box2", "ref=cpu,host=box2")
    with background_run(farm, cases("fine", "fine", "hang", *["fine"] * 13), nodes=nodes) as run:
        hung = hung_call("2")
        until(lambda: any(call.case == "15" for call in calls()))
        until(lambda: all_cases_wait_for_dut(farm))  # Several suspects would be tried again.
        [victim] = [worker for worker in farm.workers() if worker.home.name == hung.worker]
        victim.kill()
        assert run.wait(120) == 1
    assert background_statuses() == dict.fromkeys(range(16), "pass") | {2: "crash"}
    assert len({call.worker for call in calls()}) == 2
    await_clean(farm)
    until(lambda: not list(victim.home.glob("tmp/plait-*")))


def test_a_run_waits_for_a_stopped_workers_successor_but_not_for_ever(kit, farm, monkeypatch):
    [worker], nodes = farm.workers("box2"), ("dut=cpu,host=box2", "ref=cpu,host=box2")
    with background_run(farm, cases("fine", "hang", "fine"), nodes=nodes) as run:
        hung_call("1")
        worker.terminate()
        assert worker.wait(60) == 0
        assert not list(worker.home.glob("tmp/plait-*"))
        Path("mended").touch()
        successor = farm.add_worker("box2")
        assert run.wait(120) == 0

    monkeypatch.setattr(engine, "RETURN_WAIT_SECONDS", 0)
    killer = PLUGIN.replace("y[-1] += 1", f"os.kill({successor.pid}, 9); time.sleep(1000)")
    troubles = cases(*["fine"] * 9, "wrong", *["fine"] * 200)
    run = kit(troubles, "--broker", farm.url, nodes=nodes, plugin=killer)
    assert run.exit == 1
    assert "no worker serves node dut" in run.errors and "--resume" in run.errors
    assert "pass" in run.statuses and len(run.statuses) < len(troubles)
    await_clean(farm)


@pytest.mark.parametrize("is_run_alive", [False, True])
def test_a_late_reply_does_not_stay(farm, is_run_alive):
    run, redis = heartbeats.Heartbeats(farm.broker), farm.broker.redis
    if is_run_alive:
        run.open()
        run.beat()
    key, replies = f"{run.id}-0", tasks.reply_queue(run.id)
    # With no grant for its plugin, the step is answered with an error.
    job = Job(case_file="c", nodes=(parse_node("a=cpu"),), plugins=("plugin.py",))
    case_record.CaseRecord(farm.broker, key).open(case_record.CaseSpec(job, (0, 0)))
    worker = next(iter(heartbeats.live_workers(farm.broker)))
    pushes = messages_sent(farm)
    with closing(tasks.Client(farm.broker, run.id)) as client:
        client.send(StepRequest(PipelineStep("start", WorkerId(None)), key), 0, worker.queue())
        until(lambda: messages_sent(farm) == pushes + 2)
        until(lambda: redis.ttl(replies) > 0 if is_run_alive else not redis.exists(replies))
    case_record.withdraw(farm.broker, [key])
    run.close()
    assert farm.leftovers() == []


def test_an_output_that_is_late_for_its_runs_end_leaves_no_key(bare_farm, tmp_path):
    late = case_record.CaseRecord(bare_farm.broker, key := f"{'0' * 16}-0")
    late.open(case_record.CaseSpec(Job(case_file="c", nodes=()), (0, 0)))
    case_record.withdraw(bare_farm.broker, [key])
    (tmp_path / "output").write_bytes(b"late")
    with pytest.raises(case_record.WithdrawnError):
        late.upload(tmp_path / "output")
    assert bare_farm.leftovers() == []


def test_a_run_clears_what_was_queued_for_a_worker_after_its_end(kit, shared_farm):
    farm = staffed(shared_farm, "box1", "brief")
    [info] = [worker for worker in heartbeats.live_workers(farm.broker) if worker.host == "brief"]
    job = Job(case_file="c", nodes=(parse_node("a=cpu,host=box1"), parse_node("b=cpu")))
    with closing(CeleryEngine(job, farm.url)) as celery_engine:
        celery_engine.start()
        farm.workers("brief")[0].terminate()
        until(lambda: not farm.workers("brief"))
        farm.broker.redis.lpush(info.queue(), "a step")
    assert farm.leftovers() == []


def test_a_worker_ends_when_celery_gives_up(kit, bare_farm):
    [worker] = staffed(bare_farm, "box1").workers()
    [info] = heartbeats.live_workers(bare_farm.broker)
    with background_run(bare_farm, cases("hang")):
        hung = hung_call("0")
        bare_farm.broker.redis.set(info.queue(), "no list")
        assert worker.wait(60) == 1
    assert worker.log().count("Unrecoverable error") == worker.log().count("is ready") == 1
    assert "cannot take steps" in worker.log() and "Traceback" not in worker.log()
    assert not alive([hung.pid])


def test_a_worker_ends_when_the_broker_stays_away(bare_farm):
    worker = bare_farm.add_worker("box1", patience=0)
    bare_farm.await_workers()
    bare_farm.server.kill()
    assert worker.wait(60) == 1
    assert worker.log().count("lost the broker") == 2 and "Traceback" not in worker.log()
    assert not list(worker.home.glob("tmp/plait-*"))


def test_a_lost_broker_ends_the_run_and_workers_return_with_it(kit, shared_farm):
    farm = staffed(shared_farm, "box1")
    nodes = ("dut=cpu,host=box1,devices=0,1", "ref=cpu")
    with background_run(farm, cases("fine", "hang", *["fine"] * 16), nodes=nodes) as run:
        hung = hung_call("1")
        until(lambda: any(call.case == "10" for call in calls()))  # Issued once another has ended.
        farm.server.kill()
        assert run.wait(60) == 1
        errors = run.stderr.read()
    assert "plait: lost the broker redis://127.0.0.1:" in errors
    assert set(background_statuses().values()) == {"pass"}
    until(lambda: all("lost the broker" in worker.log() for worker in farm.workers()))
    until(lambda: not alive([hung.pid]))
    everything = errors + "".join(worker.log() for worker in farm.workers())
    assert PASSWORD not in everything and "Traceback" not in everything
    farm.server = farm.start_server()
    farm.await_workers()
    run = kit(cases("fine", "wrong"), "--broker", farm.url, nodes=nodes, plugin=PLUGIN)
    assert run.statuses == ["pass", "fail"], run.errors


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (PASSWORD, "not-sesame", "refused the password"),
        (f":{PASSWORD}@", "", "refused the password, or wants one"),
        (PASSWORD, "sesame/x", "percent-encoded"),
        ("redis://", "amqp://", "must be redis://"),
        ("", "", "no worker serves node dut; start `plait worker --broker URL`"),
    ],
)
def test_an_unfit_broker_is_named_without_its_password(
    kit, bare_farm, monkeypatch, old, new, message
):
    monkeypatch.setattr(engine, "FIRST_WAIT_SECONDS", 0)
    run = kit(cases("fine"), "--broker", bare_farm.url.replace(old, new), plugin=PLUGIN)
    assert run.exit == 2 and message in run.errors
    assert "sesame" not in run.errors


def test_an_unreachable_broker_stops_a_run_and_a_worker(kit, bare_farm):
    bare_farm.server.kill()
    bare_farm.server.wait()
    run = kit(cases("fine"), "--broker", bare_farm.url, plugin=PLUGIN)
    worker = bare_farm.add_worker("one")
    assert (run.exit, worker.wait(60)) == (2, 2)
    for errors in (run.errors, worker.log()):
        assert "plait: cannot reach the broker" in errors and PASSWORD not in errors
