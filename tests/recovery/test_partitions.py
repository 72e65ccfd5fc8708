"""Jobs across network namespaces, whose ranks die or whose link is cut."""

import pytest
from namespaces import two_hosts
from surviving_ranks import Job


@pytest.fixture
def hosts():
    with two_hosts() as both:
        yield both


@pytest.mark.parametrize(("places", "majority"), [("00111", [2, 3, 4]), ("0101", [])])
def test_only_a_majority_goes_on(hosts, places, majority):
    everyone = list(range(len(places)))
    with Job(len(places), hosts=[hosts[int(it)] for it in places], PLAIT_TIMEOUT="4") as job:
        job.settle(everyone)
        hosts[0].switch("front", "down")
        for rank in set(everyone) - set(majority):
            assert "no majority" in job.next(rank, "excluded")["excluded"]
        if majority:
            job.settle(majority)
            job.finish(majority)


def test_a_minority_goes_on_when_the_others_are_known_to_be_dead(hosts):
    with Job(5, hosts=[hosts[int(it)] for it in "00011"]) as job:
        job.settle([0, 1, 2, 3, 4])
        job.ranks[0].kill()
        job.settle([1, 2, 3, 4])
        for rank in (1, 2, 4):
            job.ranks[rank].kill()
        job.settle([3])
        job.finish([3])
