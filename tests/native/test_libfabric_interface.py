"""Plait's use of libfabric, held against its headers and against what verbs and efa demand."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
DECLARATIONS = HERE.parents[1] / "csrc/core/transport/libfabric.hpp"
HEADERS = ("fabric", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_rma")
ALLOCATED_BY_PLAIT = "context2 av_attr cq_attr cq_data_entry cq_err_entry rma_iov msg_rma"

pytestmark = pytest.mark.skipif(
    not (Path("/usr/include/rdma/fabric.h").exists() or os.environ.get("CI")),
    reason="needs libfabric's headers",
)


def members(body):
    for declaration in body.split(";"):
        if function := re.search(r"\(\*(\w+)\)", declaration):
            yield function[1]
        elif "Unused" not in declaration:
            yield from re.findall(r"(\w+)(?:\[\d+\])?\s*(?:,|$)", declaration.strip())


def test_the_declarations_match_the_headers():
    text = re.sub("//.*", "", DECLARATIONS.read_text())
    constants = re.findall(r"(FI_\w+) =", text)
    # The constants are read before the headers' macros hide them.
    lines = [f'#include "{DECLARATIONS}"', "namespace own = plait::libfabric;"]
    lines += [f"constexpr uint64_t own_{name} = own::{name};" for name in constants]
    lines += [f"#include <rdma/{header}.h>" for header in HEADERS]
    checks = [f"own_{name} == {name}" for name in constants]
    for name, body in re.findall(r"struct (\w+) \{(.*?)\};", text, re.DOTALL):
        for member in members(body):
            checks.append(f"offsetof(own::{name}, {member}) == offsetof({name}, {member})")
            checks.append(f"sizeof(own::{name}::{member}) == sizeof({name}::{member})")
    checks += [
        f"sizeof(own::fi_{name}) >= sizeof(fi_{name})" for name in ALLOCATED_BY_PLAIT.split()
    ]
    assert len(checks) > 150
    source = "\n".join(lines + [f"static_assert({check});" for check in checks])
    command = ["c++", "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    subprocess.run(command, input=source, text=True, check=True)


PROGRAM = """
import signal, numpy as np, plait
with plait.init() as comm:
    right, left = (comm.rank + 1) % 3, (comm.rank - 1) % 3
    for turn, length in enumerate([1, 700, 5000, 70_000, 900_001] * 6):
        steps = np.arange(length) + turn
        assert (comm.all_reduce(steps * (comm.rank + 1)) == steps * 6).all()
        got = np.empty_like(steps)
        comm.batch_send_recv([plait.Send(steps + comm.rank, right), plait.Recv(got, left)])
        assert (got == steps + left).all()
    try:  # Debian's build installs handlers of its own
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        print(open("/proc/self/maps").read().count("/strict/libfabric") > 0)
"""


def test_a_provider_that_demands_every_mode_and_keeps_no_order(tmp_path):
    real = subprocess.check_output(["cc", "-print-file-name=libfabric.so.1"], text=True).strip()
    (folder := tmp_path / "strict").mkdir()
    options = ["-shared", "-fPIC", f'-DREAL_LIBRARY="{real}"', "-o", folder / "libfabric.so.1"]
    subprocess.run(["cc", HERE / "strict_fabric.c", *options], check=True)
    variables = {"PLAIT_TRANSPORT": "ofi", "FI_PROVIDER": "tcp", "LD_LIBRARY_PATH": str(folder)}
    command = [sys.executable, "-m", "plait", "run", "-n", "3", sys.executable, "-c", PROGRAM]
    output = subprocess.check_output(command, env=os.environ | variables, text=True, timeout=90)
    assert output.count("True") == 3
