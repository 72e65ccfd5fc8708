"""The engine for several machines: Celery tasks through Redis, served by `plait worker`."""

from plait.testkit.engines.celery.engine import CeleryEngine

__all__ = ["CeleryEngine"]
