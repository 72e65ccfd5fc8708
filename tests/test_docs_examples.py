"""Follows each page of the manual from top to bottom, in a folder that has the examples.

| Block | What happens |
|---|---|
| `sh` | Its commands run, and must succeed. `pip install` is only checked for its extras. |
| `console` | The same, but where output is shown, that must come. `$ cat FILE` makes the file. |
| `python`, beginning `# NAME.py` | It is saved. If no command names it, it must load as a plugin. |
| any other `python` | Together these are the page's program, which runs on real ranks. A comment after a `print` is a line that rank 0 must print. |
| `json` | It is parsed. |

In output, `...` stands for anything. Above a block, `<!-- ranks: 3 -->` gives the program's ranks,
and `<!-- not run: REASON -->` has the block only parsed, and the files that it names looked for.
"""  # noqa: E501

import glob
import io
import json
import multiprocessing
import os
import re
import shutil
from contextlib import contextmanager, redirect_stdout
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path

import manual_commands as commands
import pytest
from manual import PAGES, ROOT, Block, blocks

import plait

pytestmark = pytest.mark.usefixtures("forked_ranks")

ONLY_SHOWN = ("", "text", "c")
MEASUREMENTS = ROOT / "docs/runtime/performance.md"  # Its commands take minutes, and are never run.
TRAINING = "import plait\ncomm = plait.init()\nassert comm.all_reduce(1) == comm.size > 1\n"
# What the pages expect their reader to have.
READERS_FILES = {"train.py": TRAINING, "package/train.py": TRAINING}
READERS_FILES |= dict.fromkeys(("op.py", "cases.json", "nodes.yaml"), "")
PHOTOGRAPHS = ("photo.jpg", "photographs/1.jpg", "photographs/2.jpg", "photographs/3.jpg")


@pytest.fixture
def follow(tmp_path, monkeypatch, capfd):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "tests").symlink_to(ROOT / "tests")  # The pages for contributors name its files.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("COLUMNS", "120")
    monkeypatch.chdir(tmp_path)
    for folder in ("package", "photographs"):
        Path(folder).mkdir()
    for name, text in READERS_FILES.items():
        Path(name).write_text(text)
    for name in PHOTOGRAPHS:
        Path(name).write_bytes(jpeg())
    return lambda found: follow_blocks(found, capfd)


def jpeg():
    if not find_spec("PIL"):
        return b""
    from PIL import Image

    Image.linear_gradient("L").convert("RGB").save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


def follow_blocks(found, capfd):
    program, saved = [], []
    for block in found:
        with noting(block.place):
            if block.language in ("sh", "console"):
                follow_commands(block, capfd)
            elif block.language == "json":
                json.loads(block.text)
            elif block.language != "python":
                assert block.language in ONLY_SHOWN
                assert not re.search(r"(?m)^(\$ )?plait \w", block.text), "commands need `sh`"
            elif block.not_run:
                compile(block.text, block.place, "exec")
            elif name := re.match(r"# (\w+\.py)\n", block.text):
                Path(name[1]).write_text(block.text)
                saved.append(name[1])
            else:
                program.append(block)
    if program:
        follow_program(program)
    typed = "".join(each.text for each in found if each.language in ("sh", "console"))
    if plugins := [name for name in saved if name not in typed]:
        load_as_plugins(plugins)


@contextmanager
def noting(note):
    try:
        yield
    except Exception as error:
        skip_for_a_missing_extra(str(error))
        error.add_note(note)
        raise


def skip_for_a_missing_extra(message):
    missing = re.search(r"from the \w+ extra|No module named 'torch'", message)
    if missing and not os.environ.get("CI"):
        pytest.skip(missing[0])


def follow_commands(block, capfd):
    for words, shown in commands.split(block):
        with noting(" ".join(words)):
            if block.not_run:
                commands.parse(words)
                continue
            capfd.readouterr()
            status = commands.run(words, shown)
            output, errors = capfd.readouterr()
            if status is None:
                continue
            if shown:  # Pages leave out progress bars.
                assert fits(output, shown) or fits(output + errors, shown), output + errors
            else:
                assert status == 0, output + errors


def fits(output, shown):
    """Pages wrap long lines, so any white space is like any other."""
    parts = re.split(r"(?<!\.)\.{3}(?!\.)", shown)  # Longer rows of dots are parts of pictures.
    pattern = "*".join(glob.escape(" ".join(part.split())) for part in parts)
    return fnmatchcase(" ".join(output.split()), pattern)


def follow_program(program):
    def run(comm, sources):
        names = {"__name__": "__main__"}
        with redirect_stdout(io.StringIO()) as printed:
            for place, text in sources:
                exec(compile(text, place, "exec"), names)
        return printed.getvalue().splitlines()

    sources = [(block.place, block.text) for block in program]
    with noting("in the page's program"):
        printed = plait.spawn(run, max(block.ranks for block in program), sources)[0]
    for place, text in sources:
        for shown in re.findall(r"print\(.*\)  # (.*)", text):
            assert any(fits(line, shown) for line in printed), f"{place}: {shown} in {printed}"


def load_as_plugins(names):
    """In a child, as plugins change the registries. It inherits PyTorch, which is slow to load."""
    for module in ("torch", "pydantic"):
        pytest.importorskip(module)
    from plait.testkit.plugins.loader import load_plugins

    child = multiprocessing.get_context("fork").Process(target=load_plugins, args=[names])
    child.start()
    child.join()
    assert child.exitcode == 0, names


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_can_be_followed(follow, page):
    found = list(blocks(page))
    if page == MEASUREMENTS:
        found = [block._replace(not_run="a measurement") for block in found]
    follow(found)


@pytest.mark.parametrize(
    ("language", "text", "not_run", "complaint"),
    [
        ("sh", "plait check missing.xml", None, "missing.xml"),
        ("sh", "plait check missing.xml", "slow", "there is no missing.xml"),
        ("sh", "mpiexec -n 2 plait tune --round 3", "slow", "--round"),
        ("sh", "plait atk task --cases x", "slow", "--cases is not supported"),
        ("sh", 'pip install ".[images]"', None, None),
        ("sh", "srun python train.py", None, "mark the block"),
        ("console", "$ plait --version\nplait 0.0", None, plait.__version__),
        ("text", "plait check", None, "commands need"),
        ("python", "print(1 + 1)  # 3", None, "3 in"),
        ("python", "import plait\nplait.start()", None, "no attribute 'start'"),
    ],
)
def test_a_wrong_example_is_noticed(follow, language, text, not_run, complaint):
    with pytest.raises(Exception, match=complaint):
        follow([Block("here", language, text, not_run, 1)])
