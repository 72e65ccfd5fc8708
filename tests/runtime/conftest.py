import pytest

import plait


@pytest.fixture(params=["shm", "tcp", "mixed", "ofi"])
def transport(request, monkeypatch):
    """Has `plait.spawn` connect its ranks this way. Mixed hosts hold every other rank."""
    kind, spawn = request.param, plait.spawn
    if kind == "ofi":
        request.getfixturevalue("libfabric")
    if kind != "mixed":
        monkeypatch.setenv("PLAIT_TRANSPORT", kind)
        return kind

    def on_two_hosts(first, function, *args):
        with plait.init(host=str(first.rank % 2)) as comm:
            first.close()
            return function(comm, *args)

    monkeypatch.setattr(
        plait, "spawn", lambda function, ranks, *args: spawn(on_two_hosts, ranks, function, *args)
    )
    return kind
