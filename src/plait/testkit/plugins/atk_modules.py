"""The `atk.*` modules that ATK's plugins import. They exist only in a process that loads plugins.

Each name is imported when a plugin asks for it, so a generator plugin does not wait for PyTorch.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# A module under `atk`: its names, by the module under `plait.testkit` that has them.
NAMES: dict[str, dict[str, str]] = {
    "case_generator.generator.base_generator": {"design.generator": "CaseGenerator"},
    "case_generator.generator.data_types": {"plugins.registries": "DATATYPE_REGISTRY"},
    "case_generator.generator.data_types.data_base": {"data.arguments": "BaseDataType"},
    "case_generator.generator.generate_types": {"plugins.registries": "GENERATOR_REGISTRY"},
    "case_generator.generator.generate_types.default": {"design.generator": "DefaultGenerator"},
    "common.log": {"plugins.atk_support": "Logger"},
    "common.utils": {"executors.base": "get_output_data_infos"},
    "configs.base_config": {"plugins.atk_support": "TaskType"},
    "configs.case_config": {"cases.model": "CaseConfig InputCaseConfig"},
    "configs.dataset_config": {"cases.inputs": "InputDataset"},
    "configs.results_config": {
        "executors.base": "TaskResult OutputData",
        "standards.plugin": "AccuracyConfig",
    },
    "tasks.api_execute": {"plugins.registries": "register"},
    "tasks.api_execute.aclnn_base_api": {"aclnn.api": "AclnnBaseApi"},
    "tasks.api_execute.base_api": {"executors.base": "BaseApi"},
    "tasks.api_execute.function_api": {"executors.base": "FunctionApi"},
    "tasks.api_execute.fusion_base_api": {"executors.base": "FusionBaseApi"},
    "tasks.api_execute.kernel_base_api": {"executors.base": "KernelBaseApi"},
    "tasks.api_execute.tf_base_api": {"executors.base": "TensorflowApi"},
    "tasks.api_execute.triton_base_api": {"executors.base": "TritonBaseApi"},
    "tasks.dataset.base_dataset": {"data.arguments": "OpsDataset"},
    "tasks.post_process": {"plugins.registries": "ACCURACY_REGISTRY"},
    "tasks.post_process.base_compare": {"standards.plugin": "BaseAccuracyCompare"},
}
# Those that stand for a whole module of ours.
WHOLE = {"tasks.backends.lib_interface.acl_wrapper": "aclnn.acl_wrapper"}


class _AtkModule(ModuleType):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.__path__ = []
        self.__spec__ = ModuleSpec(name, None, is_package=True)
        path = name.partition(".")[2]
        self._whole = WHOLE.get(path)
        sources = NAMES.get(path, {}).items()
        self._sources = {each: source for source, names in sources for each in names.split()}

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            if self._whole is None:
                return list(self._sources)
            names = vars(_ours(self._whole))
            return names.get("__all__", [each for each in names if not each.startswith("_")])
        source = self._sources.get(name, self._whole)
        if source is None or name.startswith("__"):
            raise AttributeError(f"Plait's {self.__name__} has no {name!r}")
        return getattr(_ours(source), name)


def install() -> None:
    if isinstance(sys.modules.get("atk"), _AtkModule):
        return
    made = {"atk": _AtkModule("atk")}
    for path in (*NAMES, *WHOLE):
        parent = made["atk"]
        for part in path.split("."):
            name = f"{parent.__name__}.{part}"
            setattr(parent, part, made.setdefault(name, _AtkModule(name)))
            parent = made[name]
    sys.modules.update(made)


def _ours(module: str) -> ModuleType:
    return import_module(f"plait.testkit.{module}")
