"""Small things that ATK's plugins import, and that Plait has no other use for."""

import logging
from enum import StrEnum


class TaskType(StrEnum):
    ACCURACY = "accuracy"
    ACCURACY_LOAD = "accuracy_load"
    ACCURACY_DC = "accuracy_dc"
    PERFORMANCE_DEVICE = "performance_device"
    PERFORMANCE_E2E = "performance_e2e"
    MEMORY_DEVICE = "memory_device"
    RUN = "run"


TASK_TYPES = {
    "accuracy": [TaskType.ACCURACY],
    "determinism": [TaskType.ACCURACY_DC],
    "performance": [TaskType.PERFORMANCE_DEVICE, TaskType.PERFORMANCE_E2E],
    "memory": [TaskType.MEMORY_DEVICE],
    "run": [TaskType.RUN],
}


class Logger:
    def __init__(self, *settings: object, **named_settings: object) -> None:
        """ATK's settings place a log file. Here the lines join what the worker prints."""

    def get_logger(self) -> logging.Logger:
        logger = logging.getLogger("atk")
        if not logger.handlers:
            handler = logging.StreamHandler()
            handler.setFormatter(logging.Formatter("%(levelname)s %(filename)s: %(message)s"))
            logger.addHandler(handler)
            logger.setLevel(logging.INFO)
            logger.propagate = False
        return logger
