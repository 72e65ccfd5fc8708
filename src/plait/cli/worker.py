"""`plait worker`: serve this machine's nodes to `plait test --broker`."""

import os
import re
import socket
import sys
from pathlib import Path
from typing import Annotated

import typer

from plait._util.extras import require_extra
from plait.cli.test import GUARDS_URL
from plait.errors import ArgumentError, PlaitError

Paths = list[Path] | None


def worker(
    broker: Annotated[
        str, typer.Option(metavar="URL", help="Such as redis://HOST:6379.", **GUARDS_URL)
    ],
    host: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="What nodes call it; by default, the machine's name."),
    ] = None,
    devices: Annotated[str, typer.Option(help="The devices that it serves, such as 0,1.")] = "0-15",
    plugin: Annotated[
        Paths, typer.Option(help="A plugin that runs may name; loaded for those that name none.")
    ] = None,
    allow: Annotated[
        Paths, typer.Option(help="A file or folder of plugins, libraries or data for runs to name.")
    ] = None,
) -> None:
    """Run the steps of `plait test --broker` on this machine.

    Without --plugin and --allow, it loads code only for your own runs on this machine.
    """
    require_extra("testkit", "torch", "pydantic", "celery", "redis")
    from plait.testkit.engines.celery import server
    from plait.testkit.engines.celery.broker import Broker
    from plait.testkit.engines.celery.trust import PathPolicy
    from plait.testkit.options import parse_devices

    if host is not None and not re.fullmatch(r"[\w.:+-]{1,255}", host):
        raise ArgumentError(f"--host is {host!r}; allowed: letters, digits and . : + - _")
    served, policy = parse_devices(devices), PathPolicy(plugin or (), allow or ())
    (redis := Broker(broker)).require_reachable()
    status = 0
    try:
        server.serve(redis, host or socket.gethostname(), served, policy)
    except PlaitError as error:
        print(f"plait: {error}", file=sys.stderr)
        status = 1
    os._exit(status)  # Python would wait for Celery's threads, which may be waiting for a lock.
