"""Cases from the OpInfo samples with which the installed PyTorch tests itself."""

import hashlib
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

import platformdirs

from plait._util.processes import command_for, how_it_ended
from plait.errors import ArgumentError

PLUGIN = str(Path(__file__).with_name("plugin.py"))
LISTING_SECONDS = 600
REFUSED = 2


def case_file(
    names: Sequence[str], dtypes: Sequence[str], most: int | None, backward: bool
) -> Path:
    """Writes the cases, in a process that may load PyTorch. Equal requests get one path."""
    request = json.dumps([_words(names), _words(dtypes) or ["float32"], most, backward])
    digest = hashlib.blake2b(request.encode(), digest_size=12).hexdigest()
    path = platformdirs.user_cache_path("plait") / "opinfo" / digest / "opinfo.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    command = command_for(_list_cases, request, str(path))
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=LISTING_SECONDS)
    except subprocess.TimeoutExpired:
        raise ArgumentError(f"--opinfo: PyTorch gave no samples in {LISTING_SECONDS} s") from None
    if done.returncode:
        last_line = done.stderr.strip().rpartition("\n")[2]
        if done.returncode != REFUSED:
            last_line = f"the listing of samples {how_it_ended(done.returncode)}: {last_line}"
        raise ArgumentError(f"--opinfo: {last_line}")
    return path


def _words(texts: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(word for text in texts for word in text.replace(",", " ").split()))


def _list_cases() -> None:
    from plait._util.files import write_atomically
    from plait.testkit.opinfo.samples import cases

    try:
        found = cases(*json.loads(sys.argv[1]))
    except ArgumentError as error:
        print(error, file=sys.stderr)
        sys.exit(REFUSED)
    rows = ",\n".join(map(json.dumps, found))
    write_atomically(Path(sys.argv[2]), f"[\n{rows}\n]\n".encode())
