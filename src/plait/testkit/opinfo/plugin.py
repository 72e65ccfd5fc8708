"""The plugin with which workers run OpInfo cases. It loads PyTorch's database as they start."""

from typing import Any

import torch

from plait.testkit.cases.model import CaseConfig
from plait.testkit.data.examples import PROVIDERS
from plait.testkit.executors.base import BoundCall, CallApi
from plait.testkit.opinfo.samples import EXECUTOR, SAMPLE_KEY, opinfos, samples
from plait.testkit.plugins.registries import register
from plait.testkit.values import taken_apart


def _arguments(case: CaseConfig) -> Any:
    dtype, index = (case.model_extra or {})[SAMPLE_KEY]
    return samples(str(case.name), dtype, case.backward)[index]


@register(EXECUTOR)
class OpInfoApi(CallApi):
    def bind(self, tensors: list[torch.Tensor]) -> BoundCall:
        case = self.task_result.case_config
        args, kwargs = taken_apart(_arguments(case))[1](tensors)
        return opinfos()[str(case.name)].get_op(), args, kwargs


PROVIDERS[EXECUTOR] = lambda case: taken_apart(_arguments(case))[0]
opinfos()
