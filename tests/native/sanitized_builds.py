"""Builds the stress program under each sanitizer. Run it as a script to do so ahead of time."""

import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
SANITIZERS = {"tsan": "thread", "asan": "address,undefined"}


def build_all():
    """Side by side. The folders are kept, so that a rerun builds little."""
    builds = {name: HERE.parents[1] / "build" / name for name in SANITIZERS}
    for name, build in builds.items():
        options = ["-S", HERE, "-B", build, f"-DSANITIZE={SANITIZERS[name]}"]
        subprocess.run(["cmake", *options], check=True)
    compilers = [subprocess.Popen(["cmake", "--build", build]) for build in builds.values()]
    assert [compiler.wait() for compiler in compilers] == [0, 0]
    return builds


if __name__ == "__main__":
    build_all()
