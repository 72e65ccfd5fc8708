"""Which of the paths in a job a worker may use, and what they mean on its machine.

The broker carries names only, and is not believed: a path is allowed by the worker's own command
line, or by a grant, which shows that the worker's own user typed it on the worker's own machine.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from plait._system import memfd_create
from plait.errors import ArgumentError
from plait.testkit.job import Job, Node


class Grant:
    """A run's job and folder, in a memory file that others of its user can open through /proc."""

    def __init__(self, run: str, job: Job) -> None:
        self._file = os.fdopen(memfd_create(f"plait-grant-{run}"), "wb")
        os.fchmod(self._file.fileno(), 0o400)
        self._file.write(msgspec.json.encode((os.fsencode(Path.cwd()), _unplaced(job))))
        self._file.flush()
        self.address = os.getpid(), self._file.fileno()

    def close(self) -> None:
        self._file.close()


def granted_folder(run: str, address: tuple[int, int], job: Job) -> Path | None:
    """The run's working directory, if this user started this very job on this machine."""
    path = Path(f"/proc/{address[0]}/fd/{address[1]}")
    with suppress(OSError, msgspec.DecodeError):
        is_grant = str(path.readlink()).split()[0] == f"/memfd:plait-grant-{run}"
        if is_grant and path.stat().st_uid == os.geteuid():
            folder, granted = msgspec.json.decode(path.read_bytes(), type=tuple[bytes, Job])
            if granted == _unplaced(job):
                return Path(os.fsdecode(folder))
    return None


class PathPolicy:
    def __init__(self, plugins: Sequence[Path], allowed: Sequence[Path]) -> None:
        self._plugins = {path.absolute(): path.resolve(strict=True) for path in plugins}
        self._named = self._plugins | {p.absolute(): p.resolve(strict=True) for p in allowed}

    def admit(self, job: Job, host: str | None, granted: Path | None) -> tuple[Job, list[str]]:
        """The job with this machine's paths, and a remark on each file that replaces another.

        Paths that only other machines use are made harmless.
        """
        remarks = []

        def code(text: str) -> str:
            path = _resolved(text, granted)
            if _is_within(path, list(self._named.values())) or (granted and not self._named):
                return str(path)
            twins = {own for name, own in self._named.items() if name.name == Path(text).name}
            if len(twins) != 1:
                raise ArgumentError(
                    f"the worker may not load {text}; start it with --plugin or --allow "
                    "and the path of that file on its machine"
                )
            remarks.append(f"{host} loads its own {min(twins)} for {text}")
            return str(min(twins))

        def data(text: str | None, is_used: bool = True) -> str | None:
            if text is None or not is_used:
                return text and os.devnull
            path = _resolved(text, granted)
            if not (granted or _is_within(path, [Path.cwd(), *self._named.values()])):
                raise ArgumentError(
                    f"the worker may not use {text}, which is outside its working directory; "
                    "start it with --allow and that folder"
                )
            return str(path)

        def local(node: Node) -> Node:
            if job.save and ("/" in node.name or node.name == ".."):
                raise ArgumentError(f"{node.name!r} cannot name a folder of saved outputs")
            is_here = node.host == host
            return replace(
                node,
                library=node.library and (code(node.library) if is_here else os.devnull),
                header=data(node.header, is_here),
                saved_outputs=data(node.saved_outputs, is_main or sizes_outputs),
                saved_timings=data(node.saved_timings, is_main),
            )

        is_main = job.nodes[0].host == host
        sizes_outputs = any(node.host == host and node.traits.needs_reference for node in job.nodes)
        admitted = replace(
            job,
            nodes=tuple(map(local, job.nodes)),
            plugins=tuple(map(code, job.plugins)) or tuple(map(str, self._plugins.values())),
            input_folder=data(job.input_folder),
            benchmark_outputs=data(job.benchmark_outputs, is_main),
            save_folder=data(job.save_folder or ".", bool(job.save)),
        )
        return admitted, remarks


def _unplaced(job: Job) -> Job:
    return replace(job, nodes=tuple(replace(node, host=None) for node in job.nodes))


def _resolved(text: str, granted: Path | None) -> Path:
    return ((granted or Path.cwd()) / text).resolve()


def _is_within(path: Path, roots: list[Path]) -> bool:
    return any(map(path.is_relative_to, roots))
