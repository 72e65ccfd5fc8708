"""The phrases that messages share."""

from plait._util.text import counted, listed, printable, quoted
from plait.plan.finding import MAX_ALIKE, Finding, few_of_each_kind


def test_counts_and_lists():
    assert [counted(count, "rank") for count in range(3)] == ["0 ranks", "1 rank", "2 ranks"]
    assert [listed(list("abc"[:count])) for count in range(4)] == ["", "a", "a and b", "a, b and c"]
    assert listed(list("abcdefghij")) == "a, b, c, d, e, f, g, h and 2 more"


def test_a_users_text_is_short_and_steers_nothing():
    assert (quoted("abc", 3), quoted("abcd", 3)) == ("'abc'", "'abc...'")
    assert printable("é\t\n\x1b[2J\u202e\udce9") == "é\t\n\\x1b[2J\\u202e\\udce9"


def test_many_findings_of_one_kind_hide_none_of_another():
    race, hang = Finding("race", "one"), Finding("deadlock", "another")
    *races, rest, last = few_of_each_kind([race] * 100 + [hang])
    assert (races, rest.kind, last) == ([race] * MAX_ALIKE, "race", hang)
    assert rest.message.startswith("not shown")
