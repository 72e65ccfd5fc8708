"""The README, CONTRIBUTING.md and docs/, read as data: their code blocks, links and headings."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
MARK = re.compile(r"<!-- (not run|ranks): (\S.*) -->")


class Block(NamedTuple):
    place: str
    language: str
    text: str
    not_run: str | None  # the reason
    ranks: int


@cache
def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def blocks(page):
    marks = {}
    for token in tokens(page):
        if token.type == "html_block" and token.content.startswith("<!--"):
            mark = MARK.fullmatch(token.content.strip())
            assert mark, f"{page.name}:{token.map[0] + 1}: an unknown mark"
            marks[mark[1]] = mark[2]
            continue
        if token.type in ("fence", "code_block"):
            place = f"{page.name}:{token.map[0] + 1}"
            ranks = int(marks.get("ranks", 1))
            yield Block(place, token.info, token.content, marks.get("not run"), ranks)
        marks = {}


def _inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def links(page):
    return [each.attrs[key] for each in _inline(page) for key in {"href", "src"} & {*each.attrs}]


def code_spans(page):
    return [each.content for each in _inline(page) if each.type == "code_inline"]


def anchors(page):
    """As GitHub makes them from the headings."""
    found = tokens(page)
    titles = [found[at + 1] for at, token in enumerate(found) if token.type == "heading_open"]
    texts = ["".join(child.content for child in title.children) for title in titles]
    return {re.sub(r"[^\w\- ]", "", text.lower()).replace(" ", "-") for text in texts}
