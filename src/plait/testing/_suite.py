"""The cases of one check, and the workers that run them. It loads PyTorch only when it is used."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from plait._util.extras import require_extra
from plait.testing._options import Function, Options, require_sound

if TYPE_CHECKING:
    from plait.testing._cases import Case
    from plait.testing._runner import Runner, Verdict


class Suite:
    """What `cases` returns, and the pytest plugin collects."""

    def __init__(self, operator: Function, reference: Function, inputs: Any, options: Options):
        require_extra("testkit", "torch", "pydantic", "yaml", "platformdirs", needed_by="check")
        from plait.testing._arguments import Arguments
        from plait.testing._functions import resolved

        require_sound(options)
        self._functions = resolved("operator", operator), resolved("reference", reference)
        self._arguments, self._options = Arguments(inputs, options.get("kwargs", {})), options

    def cases(self) -> "list[Case]":
        from plait.testing._cases import make_cases

        return make_cases(self._arguments, self._options)

    def judge(self, case: "Case") -> "Verdict":
        return self._runner.judge(case)

    def close(self) -> None:
        """Ends the workers. A later case starts new ones."""
        if (runner := vars(self).pop("_runner", None)) is not None:
            runner.close()

    @cached_property
    def _runner(self) -> "Runner":
        from plait.testing._runner import Runner

        return Runner(self._functions, self._arguments, self._options)
