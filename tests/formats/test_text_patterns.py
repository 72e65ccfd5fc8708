"""Repetition in the readers' patterns, against the backtracking kind."""

import random
import re

import pytest

from plait._formats.text import repeated

PIECES = [" ", "<?", "?>", "<!--", "-->", "a", "=", '"', "\n", "<", ">"]


@pytest.mark.parametrize("most", [None, 2])
@pytest.mark.parametrize(
    "pattern", [r"\s++|<\?.*?\?>|<!--.*?-->", r" |<!--(?![^ ]*+=).*?-->", r'[^">]++|"[^"]*+"']
)
def test_a_repetition_that_fails_half_way_takes_nothing(pattern, most):
    own, reference = re.compile(repeated(pattern, most)), f"(?:{pattern}){{0,{most or ''}}}"
    choose = random.Random(1).choices
    for text in ("".join(choose(PIECES, k=length % 8)) for length in range(3000)):
        assert own.match(text)[0] == re.match(reference, text)[0], text
