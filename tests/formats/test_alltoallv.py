"""XML schedules for alltoallv, whose counts follow from the result."""

import re

import pytest
from xml_schedules import Block, Xml, step

from plait._formats.schedule import Claim
from plait.schedules.verdict import check_file

COUNTS = [[1, 2, 0], [3, 1, 2], [1, 4, 2]]


def direct(counts, in_place=False):
    def start(row, before):
        return sum(row[:before])

    gpus, columns = [], list(zip(*counts, strict=True))
    for rank, (row, column) in enumerate(zip(counts, columns, strict=True)):
        own = step("cpy", f"i{start(row, rank)}", f"o{start(column, rank)}", row[rank])
        gpus.append([Block([own])])
        for peer in set(range(len(counts))) - {rank}:
            send = step("s", f"i{start(row, peer)}", cnt=row[peer])
            receive = step("r", dst=f"o{start(column, peer)}", cnt=column[peer])
            gpus[-1].append(Block([each for each in (send, receive) if each["cnt"]], peer, peer))
    return Xml("alltoallv", 7, gpus, header={"inplace": int(in_place)})


def verdict_on(tmp_path, xml, counts=COUNTS, **claim):
    sizes = iter(zip(map(sum, counts), map(sum, zip(*counts, strict=True)), strict=True))
    declared = 'i_chunks="{}" o_chunks="{}"'
    text = re.sub(declared.format(7, 7), lambda _: declared.format(*next(sizes)), xml.text())
    (tmp_path / "v.xml").write_text(text)
    [verdict] = check_file(tmp_path / "v.xml", Claim(**claim))
    return verdict


@pytest.mark.parametrize(
    ("counts", "in_place"), [(COUNTS, False), ([[1, 2, 0], [2, 3, 1], [0, 1, 2]], True)]
)
def test_the_counts_are_found(tmp_path, counts, in_place):
    verdict = verdict_on(tmp_path, direct(counts, in_place), counts)
    assert (verdict.findings, verdict.schedule.warnings) == ([], ())
    assert verdict.plan.collective.counts == tuple(count for row in counts for count in row)


def test_a_file_with_another_label_can_be_claimed(tmp_path):
    xml = direct(COUNTS)
    xml.coll = "allreduce"
    assert verdict_on(tmp_path, xml, collective="all_to_all_v").ok


@pytest.mark.parametrize("rank", range(3))
def test_a_lost_block_is_not_explained_away(tmp_path, rank):
    xml = direct(COUNTS)
    xml.gpus[rank][0].steps.clear()
    [finding] = verdict_on(tmp_path, xml).findings
    assert "never written" in finding.message


def test_a_misplaced_block_is_a_finding(tmp_path):
    xml = direct(COUNTS)
    xml.gpus[1][1].steps[0]["srcoff"] += 1
    assert [finding.kind for finding in verdict_on(tmp_path, xml).findings] == ["wrong-result"]
