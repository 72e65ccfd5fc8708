"""OpenSSL and libfabric, which the core loads only when a job needs them."""

import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from plait import _core
from plait.errors import ArgumentError, PlaitError


@cache
def load_openssl() -> None:
    """Python's own comes first: it is there wherever pip works, and is kept up to date with it."""
    paths = ["libssl.so.3", "libssl.so.1.1"]
    with suppress(ImportError, AttributeError):  # the module may be absent, or built in
        import _ssl

        paths.insert(0, _ssl.__file__)
    if failures := _load_first(_core.load_openssl, paths):
        raise PlaitError(
            "a job on several hosts needs OpenSSL 1.1.1 or later, and neither Python nor the "
            f"system has it ({failures}); install libssl"
        )


@cache
def load_libfabric() -> None:
    """The system's comes first, since a cluster's own build has the provider for its network."""
    name = "libfabric.so.1"
    folders = (f"{sys.prefix}/lib/", "/opt/amazon/efa/lib/", "/opt/amazon/efa/lib64/")
    if failures := _load_first(_core.load_libfabric, [each + name for each in ("", *folders)]):
        raise ArgumentError(
            f"transport (PLAIT_TRANSPORT) is 'ofi', but libfabric cannot be loaded ({failures}); "
            "install it, or add its folder to LD_LIBRARY_PATH"
        )


def _load_first(load: Callable[[str], None], paths: Iterable[str]) -> str | None:
    """Returns why the first has failed, if all have."""
    failures = []
    for path in paths:
        try:
            load(path)
        except RuntimeError as error:
            failures.append(str(error))
        else:
            return None
    return failures[0]
