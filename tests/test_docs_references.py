"""What the manual points to exists, and what exists is in the manual."""

import re

import pytest
from manual import PAGES, ROOT, anchors, blocks, code_spans, links
from manual_commands import EXTRAS, find_command

import plait.errors
from plait._runtime.settings import Settings

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def targets(page):
    """The file and the anchor of each link within the repository."""
    parts = [link.partition("#") for link in links(page) if "://" not in link]
    return [((page.parent / path).resolve() if path else page, name) for path, _, name in parts]


@each_page
def test_links_lead_somewhere(page):
    for file, anchor in targets(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file)


@each_page
def test_named_files_exist(page):
    texts = code_spans(page) + [block.not_run or "" for block in blocks(page)]
    for name in re.findall(r"(?<![\w/])(?:examples|tests|src|csrc)/[\w/.-]*\.\w+", " ".join(texts)):
        assert (ROOT / name).exists()


@each_page
def test_commands_in_the_text_have_their_options(page):
    for span in code_spans(page):
        if span.startswith("plait ") and not span.startswith("plait atk"):
            command, rest = find_command(span.split()[1:])
            known = {name for each in command.params for name in each.opts + each.secondary_opts}
            named = re.findall(r"(?<![\w-])--?[a-zA-Z][\w-]*", " ".join(rest))
            assert {*named} <= {*known, "--help"}, span


def test_every_page_is_two_clicks_from_the_readme():
    listed = {file for file, _ in targets(PAGES[0])} & {*PAGES}
    beyond = {file for page in listed for file, _ in targets(page)}
    assert {*PAGES[1:]} <= listed | beyond


def test_the_settings_page_has_every_variable_and_no_other():
    source = "".join(file.read_text("utf-8") for file in ROOT.glob("src/**/*.py"))
    variables = {*re.findall(r"PLAIT_[A-Z_]+", source)}
    variables |= {f"PLAIT_{name.upper()}" for name in Settings._fields}
    listed = {
        span for span in code_spans(ROOT / "docs/runtime/settings.md") if span.startswith("PLAIT_")
    }
    assert listed == variables


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("runtime/errors.md", [name for name in dir(plait.errors) if name.endswith("Error")]),
        ("quick-start.md", EXTRAS),
    ],
)
def test_a_list_is_complete(page, names):
    spans = {span.removeprefix("plait.") for span in code_spans(ROOT / "docs" / page)}
    assert {*names} <= spans
