"""Opens a node's backend. Each is imported only when a node needs it."""

from plait.testkit.backends.interface import Backend
from plait.testkit.job import Job, Node


def open_backend(job: Job, node: Node, device: int) -> Backend:
    """Raises `PlaitError` if this machine lacks what the node needs."""
    if node.group is not None or node.backend == "dist":
        from plait.testkit.backends.ranks import RanksBackend

        return RanksBackend(job, node, lambda rank_device: _in_process(job, node, rank_device))
    backend = _in_process(job, node, device)
    if node.backend == "compile":
        from plait.testkit.backends.compiled import RecyclingBackend

        return RecyclingBackend(job, backend)
    return backend


def _in_process(job: Job, node: Node, device: int) -> Backend:
    if node.backend == "aclnn":
        from plait.testkit.aclnn.backend import AclnnBackend

        return AclnnBackend(job, node, device)
    if node.backend == "compile":
        from plait.testkit.backends.compiled import CompileBackend

        return CompileBackend(job, node, device)
    from plait.testkit.backends.eager import EagerBackend

    return EagerBackend(job, node, device)
