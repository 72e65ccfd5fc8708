"""What a plugin builds a standard of its own from, under ATK's names."""

from typing import Any


class AccuracyConfig:
    """The verdict on one output. Further keywords that are numbers become its metrics."""

    def __init__(
        self, result: Any = None, filename: Any = None, error_info: Any = None, **figures: Any
    ) -> None:
        self.result, self.filename, self.error_info = result, filename, error_info
        vars(self).update(figures)


class BaseAccuracyCompare:
    """The base class of a plugin's standard. One is made for each case and reference."""

    # With "benchmark" in the standard's name: the high-precision run's output for the current call.
    benchmark_output: Any = None

    def __init__(self, case_config: Any = None, *args: Any, **options: Any) -> None:
        self.case_config, self.options = case_config, options

    def compute_accuracy_result(
        self, local_output: Any, remote_output: Any, data_file: str
    ) -> AccuracyConfig:
        """Judges an output of the node under test against the reference's."""
        raise NotImplementedError(f"{type(self).__name__} has no compute_accuracy_result")
