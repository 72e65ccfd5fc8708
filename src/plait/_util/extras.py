"""Turns a missing optional dependency into the command that installs it."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from plait.errors import ArgumentError

CPU_TORCH_ADVICE = (
    "\nThat brings PyTorch, whose usual build has gigabytes of CUDA that Plait does not need. "
    "To avoid them, install its CPU build first, by the same pip with the arguments: "
    "install torch --index-url https://download.pytorch.org/whl/cpu"
)


def require_extra(
    extra: str, *modules: str, needed_by: str = "this", error: type[Exception] = ArgumentError
) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        command = shlex.join([sys.executable, "-m", "pip", "install", _requirement(extra)])
        brings_torch = extra in ("torch", "testkit") and find_spec("torch") is None
        raise error(
            f"{needed_by} needs {', '.join(missing)}, from the {extra} extra; run: {command}"
            + (CPU_TORCH_ADVICE if brings_torch else "")
        )


def _requirement(extra: str) -> str:
    """Plait is not on PyPI, so its bare name would install something else or nothing."""
    import json
    from importlib.metadata import distributions
    from urllib.parse import unquote, urlsplit

    for installed in distributions(name="plait"):
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        if version_control := origin.get("vcs_info"):
            # Older pips refuse a URL without a host.
            place = origin["url"].replace("file:///", "file://localhost/", 1)
            url = f"{version_control['vcs']}+{place}@{version_control['commit_id']}"
            return f"plait[{extra}] @ {url}"
        if url := origin.get("url"):
            if urlsplit(url).scheme != "file":
                return f"plait[{extra}] @ {url}"
            if (path := Path(unquote(urlsplit(url).path))).exists():
                return f"{path}[{extra}]"
    clone = Path(__file__).parents[3]
    return f"{clone if (clone / 'csrc').is_dir() else 'PATH/TO/plait'}[{extra}]"
