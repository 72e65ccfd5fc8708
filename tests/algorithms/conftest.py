import pickle
import sys

import cloudpickle
import pytest
from forked import ForkedJob

from plait._launch.launcher import ProcessSpec, rank_environments

RANK_SCRIPT = """
import pathlib, pickle, sys
import plait

folder = pathlib.Path(sys.argv[1])
sys.path += sys.argv[2:]
with plait.init(timeout=60) as comm:
    result = pickle.loads((folder / "body").read_bytes())(comm)
    (folder / str(comm.rank)).write_bytes(pickle.dumps(result))
"""


@pytest.fixture
def on_hosts(tmp_path):
    """Like `plait.spawn`, given each rank's host instead of their number."""

    def run(body, hosts):
        (tmp_path / "body").write_bytes(cloudpickle.dumps(body))
        command = [sys.executable, "-c", RANK_SCRIPT, str(tmp_path), *sys.path]
        processes = [
            ProcessSpec(command, environment | {"PLAIT_HOST": f"host{host}"})
            for host, environment in zip(hosts, rank_environments(len(hosts), 1), strict=True)
        ]
        with ForkedJob(processes) as launch:
            assert not any(each.code for each in launch.wait())
        return [pickle.loads((tmp_path / str(rank)).read_bytes()) for rank in range(len(hosts))]

    return run
