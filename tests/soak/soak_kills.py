"""Jobs in which one rank is killed at a random moment. No launcher ends the survivors.

The victim sets a timer whose signal nobody handles, so the kernel ends it wherever it then is.
"""

import json
import os
import re
import select
import signal
import sys
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
from forked import Forked
from soak_calls import Deck, holdings, join, play, remains

import plait

PROGRAM = "import soak_kills; soak_kills.run_rank()"
DECK = Deck(cases=8, calls=300, huge_every=0)
# The least and most seconds from the start of a phase to the kill, which may fall in a later one.
DELAYS = {
    "start-up": (3e-4, 3e-2),
    "split": (3e-4, 3e-2),
    "calls": (1e-2, 2e-1),
    "close": (1e-5, 2e-3),
}
# A rank that died before the rendezvous looks like one that is late, so this has to pass.
RENDEZVOUS_SECONDS = 2
PROMPT_SECONDS = 10  # enough for a loaded machine; the timeout that it must beat is 60 s


class Trial(NamedTuple):
    seed: list[int]
    transport: str
    ranks: int
    victim: int
    phase: str
    delay: float

    @classmethod
    def draw(cls, seed, transport, phase=None):
        rng = np.random.default_rng(seed)
        ranks = int(rng.choice([2, 3, 3, 3, 4, 6]))
        phase = phase or str(rng.choice([*DELAYS, "calls"]))
        delay = float(np.exp(rng.uniform(*np.log(DELAYS[phase]))))
        return cls(seed, transport, ranks, int(rng.integers(ranks)), phase, delay)


class Outcome(NamedTuple):
    phase: str  # in which the victim died; "done" if the kill came too late
    endings: list[str]  # of the survivors: the name of an error, or "finished"
    seconds: float  # from the kill to the last survivor's error
    faults: list[str]


def run_rank():
    trial, rank = Trial(*json.loads(sys.argv[1])), int(os.environ["RANK"])

    def say(**facts):
        os.write(1, json.dumps(facts).encode() + b"\n")

    def enter(phase):
        say(phase=phase)
        if rank == trial.victim and phase == trial.phase:
            say(killed_at=time.monotonic() + trial.delay)
            signal.setitimer(signal.ITIMER_REAL, trial.delay)

    def job():
        enter("start-up")
        timeout = RENDEZVOUS_SECONDS if trial.phase == "start-up" else 60
        with join(trial.transport, rank, timeout) as comm:
            comm.timeout = 60
            enter("split")
            with comm.split(0) as twin:  # with the same ranks, so that its errors name the same
                twin.timeout = 60
                enter("calls")
                play((comm, twin), trial.seed, DECK)
                # The close has a collective and a large send to finish.
                ones, arrived = np.ones(50_000), np.zeros(50_000)
                receive = comm.recv(arrived, (rank - 1) % comm.size, async_op=True)
                works = [comm.send(ones, (rank + 1) % comm.size, async_op=True)]
                works.append(comm.all_reduce(ones.copy(), async_op=True))
                receive.wait()
                enter("close")
        enter("done")
        assert (arrived == 1).all()
        assert (works[1].wait() == trial.ranks).all()

    unused = holdings()
    say(phase="ready")
    os.read(0, 1)
    try:
        job()
        say(ending="finished")
    except plait.PlaitError as error:
        say(in_first_rendezvous="in exchange_addresses" in traceback.format_exc())
        say(ending=type(error).__name__, text=str(error), failed_at=time.monotonic())
    say(leaks=remains(unused))


def run_trial(trial):
    command = [sys.executable, "-c", PROGRAM, json.dumps(trial)]
    job = os.environ | {"WORLD_SIZE": str(trial.ranks), "PLAIT_JOB": os.urandom(8).hex()}
    files_before = set(Path("/dev/shm").glob("*plait*"))
    with ExitStack() as stack:
        gate, opener = os.pipe()
        stack.callback(os.close, gate)
        stack.callback(os.close, opener)
        ranks, outputs = [], []
        for rank in range(trial.ranks):
            reader, writer = os.pipe()
            outputs.append(stack.enter_context(os.fdopen(reader)))
            ranks.append(Forked(command, job | {"RANK": str(rank)}, {0: gate, 1: writer}))
            stack.callback(ranks[-1].end)
            os.close(writer)
        for output in outputs:
            output.readline()
        os.write(opener, bytes(trial.ranks))
        deadline = time.monotonic() + 3 * PROMPT_SECONDS
        for rank in ranks:
            if select.select([rank], [], [], max(0, deadline - time.monotonic()))[0]:
                rank.wait()
            rank.end()
        facts = [{"status": rank.returncode} for rank in ranks]
        for known, output in zip(facts, outputs, strict=True):
            for line in output:
                known |= json.loads(line)
    outcome = judge(trial, facts)
    outcome.faults.extend(map(str, set(Path("/dev/shm").glob("*plait*")) - files_before))
    return outcome


def judge(trial, facts):
    victim, faults, seconds = facts[trial.victim], [], 0
    if victim["status"] not in (0, -signal.SIGALRM) or "failed_at" in victim:
        faults.append(f"the victim failed by itself: {victim}")
    survivors = {rank: known for rank, known in enumerate(facts) if known is not victim}
    for rank, known in survivors.items():
        if known["status"] != 0 or known["leaks"]:
            faults.append(f"rank {rank} hung, crashed or leaked: {known}")
        elif known["ending"] != "finished":
            waited = known["failed_at"] - victim.get("killed_at", 0)
            seconds = max(seconds, waited)
            missed_first_rendezvous = (
                known["in_first_rendezvous"] and known["ending"] == "StallError"
            )
            is_lost = known["ending"] == "PeerLostError" or missed_first_rendezvous
            is_named = re.search(rf"rank {trial.victim}\b", known["text"])
            if not (is_lost and is_named and 0 <= waited < PROMPT_SECONDS):
                faults.append(f"rank {rank}, {waited:.2f} s after the kill: {known}")
    endings = [known.get("ending", "hung") for known in survivors.values()]
    return Outcome(victim["phase"], endings, seconds, [f"{trial}: {each}" for each in faults])
