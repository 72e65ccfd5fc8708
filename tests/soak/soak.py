"""The long soak. From a checkout: `python tests/soak/soak.py calls`, or `kills`."""

import argparse
import math
import os
import sys
import time
from collections import Counter, defaultdict
from itertools import count
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin in each rank
sys.path.append(str(Path(__file__).parents[1] / "support"))

from soak_calls import Deck, soak_calls
from soak_kills import Trial, run_trial

# A call over TCP takes several times as long.
SHARES = {"shm": 0.92, "tcp": 0.04, "mixed": 0.04}


def calls(options):
    faults, whole = [], sum(SHARES[transport] for transport in options.transports)
    for number, transport in enumerate(options.transports):
        share, started = SHARES[transport] / whole, time.monotonic()
        wanted = math.ceil(options.count * share)
        deck = Deck(calls=min(Deck().calls, wanted // 4))
        seconds = options.seconds * share
        reports = soak_calls(transport, options.ranks, options.seed + number, wanted, deck, seconds)
        made = min((report["made"] for report in reports), key=lambda counts: counts["calls"])
        print(f"{transport}: {time.monotonic() - started:.0f} s; {listed(made)}")
        for rank, report in enumerate(reports):
            history = report["history"]
            moments = history[0], history[len(history) // 2], history[-1]
            held = {name: "/".join(str(each[name]) for each in moments) for name in history[0]}
            print(f"  rank {rank}, at the start/middle/end: {listed(held)}", flush=True)
            faults += [f"{transport}, rank {rank}: {fault}" for fault in report["faults"]]
        if made["calls"] < wanted:
            faults.append(f"{transport}: the time was up after {made['calls']} of {wanted} calls")
    return faults


def kills(options):
    faults, hits, deadline = [], Counter(), time.monotonic() + options.seconds
    endings, slowest = defaultdict(Counter), defaultdict(float)
    for number in count():
        if hits.total() == options.count:
            break
        if time.monotonic() > deadline:
            faults.append(f"the time was up after {hits.total()} of {options.count} kills")
            break
        transport = options.transports[number % len(options.transports)]
        outcome = run_trial(Trial.draw([options.seed, number], transport))
        faults += outcome.faults
        if outcome.phase != "done":
            row = transport, outcome.phase
            hits[row] += 1
            endings[row].update(outcome.endings)
            slowest[row] = max(slowest[row], outcome.seconds)
    for row in sorted(hits):
        print(
            f"{', '.join(row)}: {hits[row]} kills; survivors: {listed(endings[row])}; "
            f"slowest error after {slowest[row]:.2f} s"
        )
    return faults


def listed(values):
    return ", ".join(f"{name} {value}" for name, value in values.items())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    for run, default, summary in (
        (calls, 10_000_000, "mixed calls, each verified, and a look for leaks"),
        (kills, 200, "jobs of 2 to 6 ranks, of which one is killed at a random moment"),
    ):
        command = commands.add_parser(run.__name__, help=summary)
        command.set_defaults(run=run)
        command.add_argument("--count", type=int, default=default, help="default: %(default)s")
        command.add_argument("--seed", type=int, default=0)
        command.add_argument("--transports", nargs="+", choices=SHARES, default=list(SHARES))
        command.add_argument("--seconds", type=float, default=math.inf, help="give up after these")
        if run is calls:
            command.add_argument("--ranks", type=int, default=3)
    options = parser.parse_args()
    faults = options.run(options)
    print(*faults or ["no faults"], sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
