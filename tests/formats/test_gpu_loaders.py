"""Correct XML schedules that a GPU runtime would not load."""

import pytest
from xml_schedules import ring_all_reduce

from plait.schedules.verdict import check_file

GOOD = ring_all_reduce(2).text()


def warnings(tmp_path, old, new):
    (tmp_path / "ring.xml").write_text(GOOD.replace(old, new, 1), "utf-8")
    [verdict] = check_file(tmp_path / "ring.xml")
    assert verdict.ok
    return verdict.schedule.warnings


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("<algo", '<?xml version="1.0"?>\n<algo', "an XML declaration"),
        ("<algo", "\ufeff<algo", "byte order mark"),
        ("<tb", "\t<tb", "tabs outside comments and values; at ring.xml:3"),
        (" send=", "\tsend=", "tabs"),
        (" send=", "\n send=", "a line break inside a tag"),
        ('chan="0"', "chan='0'", "single quotes"),
        ('chan="0"', 'chan = "0"', "spaces round an ="),
        (" cnt=", "        cnt=", "first 16 spaces"),
        ("</tb>", "</tb >", "a space in a closing tag"),
        ("</tb>", "</tb>,", "text between elements"),
        ("<tb", "<!--a=b--><tb", "a comment with ="),
        (' minBytes="0"', "", "RCCL refuses an <algo> that lacks minBytes"),
        (' name="test"', "", "MSCCL refuses an <algo> that lacks name"),
        (' name="', ' nthreads="100" name="', "not a multiple of 32"),
        ('i_chunks="2"', 'i_chunks="0"', "uses i beyond i_chunks, which is 0"),
    ],
)
def test_what_a_loader_refuses_is_a_warning(tmp_path, old, new, expected):
    [warning] = warnings(tmp_path, old, new)
    assert expected in warning


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("<tb", "<!-- a=b\t<?xml 'c' --><tb"),
        ('"test"', '"it\'s\ta = b"'),
        (" cnt=", "   cnt="),
        ('"/>', '" />'),
        ("\n", "\r\n"),
    ],
)
def test_what_the_loaders_take_is_not(tmp_path, old, new):
    assert not warnings(tmp_path, old, new)
