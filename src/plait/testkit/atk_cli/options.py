"""Every option of ATK's that is known here, with what becomes of it."""

from typing import Literal, NamedTuple


class Option(NamedTuple):
    name: str
    short: str = ""
    value: str = ""  # what it takes; a switch takes nothing, or true or false
    help: str = ""  # if it is ignored or refused, the reason
    support: Literal["full", "ignored", "refused"] = "full"


def _ignored(name: str, short: str, value: str, reason: str) -> Option:
    return Option(name, short, value, reason, "ignored")


def _refused(name: str, short: str, value: str, reason: str) -> Option:
    return Option(name, short, value, reason, "refused")


DEVICES = Option("devices", "", "0,1", "Cases are spread over them; with a group, one per rank.")
OUTPUT_PATH = Option("output_path", "-o", "FOLDER", "Where atk_output goes, or what is loaded.")
LIBRARY = Option("library", "", "FILE", "Added by Plait: an aclnn operator's shared library.")
HEADER = Option("header", "", "FILE", "Added by Plait: a C header with its prototypes.")
TESTED_NODE = (DEVICES, OUTPUT_PATH, LIBRARY, HEADER)
NO_SANITIZER = "no sanitizer's log is read, so its findings would fail no case"

NODE = (
    Option("backend", "-b", "NAME", "cpu, gpu, npu, pyaclnn, aclnn, dist, or Plait's compile."),
    Option("name", "", "NAME", "Its label is BACKEND_NAME. By default, numbered from 0."),
    Option("task", "-tk", "TASK", "With accuracy_load, its outputs are read from --output_path."),
    Option("is_compare", help="If false, it runs but gets no verdict."),
    Option("bm_file", "", "REPORT", "An earlier report, whose timings replace running it."),
    Option("is_dist", help="Run one rank on each device."),
    Option("dist_backend", "", "NAME", "The process-group backend, such as gloo or hccl."),
    Option("is_bm", help="Passed on to plugins."),
    Option("host", "-h", "NAME", "The `plait worker` that serves it; needs --broker."),
    *TESTED_NODE,
    _ignored("port", "-p", "PORT", "workers are reached through the broker, and open no port"),
)

TASK = (
    Option("case", "-c", "FILE", "The case file."),
    Option("nodes", "-n", "FILE", "A nodes.yaml, in place of `node` commands."),
    Option("plugin_path", "-p", "PATH", "A Python file, or a folder of them."),
    Option(
        "task",
        "-tk",
        "A,B",
        "accuracy, accuracy_dc, performance_device, performance_e2e, memory_device or run.",
    ),
    Option("start", "-s", "N", "The position of the first case, from 0."),
    Option("end", "-e", "N", "The position after the last case."),
    Option("white_list", "-wl", "JSON", "Only these ids: [1,[4,6]] is 1, 4 and 5."),
    Option("black_list", "-bl", "JSON", "Not these ids."),
    Option("random_num", "-rn", "N", "So many cases, picked by the seed."),
    Option("boundary_filter", "-bf", "KIND", "boundary or no_boundary."),
    Option("timeout", "-to", "SECONDS", "For one case on one node; 650 by default."),
    Option("bm_device", "-bd", "NAME", "The high-precision run: cpu, gpu or npu."),
    Option("bm_output_path", "-bmo", "FOLDER", "Saved outputs that replace that run."),
    Option("save_data", "-sd", "ITEM", "input, input_final or output; may be repeated."),
    Option("input_data", "", "FOLDER", "Saved inputs, in place of generated ones."),
    Option("slice_input", "", "non_contiguous", "Pass strided inputs."),
    Option("slice_input_ratio", "", "SHARE", "In this share of the cases; 1 by default."),
    Option("disable_id_seed", help="Add a random --seed, which is logged."),
    Option("dc_loop_nums", "", "N", "Calls that must agree, for accuracy_dc; 50 by default."),
    Option("performance_data", "", "A,B", "At most so many warm-up calls, and timed calls."),
    Option("need_time", help="If false, the run's folder has no time in its name."),
    Option("log", "-l", "LEVEL", "With debug, what plugins print is shown as well as logged."),
    Option("cpp_func_signature_check", "-cp", help="Always on, where there is a prototype."),
    Option("fluctuation_check", help="Always on."),
    Option("broker", "", "URL", "Added by Plait: run on `plait worker`s, through this Redis."),
    Option("resume", help="Added by Plait: go on with this job's last run, in its folder."),
    Option("seed", "", "N", "Added by Plait: added to each case's own."),
    Option("map_standard", "", "NAME=STANDARD", "Added by Plait: judge NAME as STANDARD."),
    Option("json", "", "FILE", "Added by Plait: another copy of the JSON report."),
    Option("junit", "", "FILE", "Added by Plait: a JUnit report."),
    Option("html", "", "FILE", "Added by Plait: a report with error plots."),
    _ignored("max_task", "-mt", "N", "each device runs one case at a time"),
    _ignored("single_process", "-sp", "", "nodes keep their own processes, to survive a crash"),
    _ignored("gm_init_flag", "", "", "aclnn outputs are always pre-filled, and others never"),
    _ignored("syc_dataset", "", "", "each machine makes the data, and digests are compared"),
    _ignored("print_data", "", "", "use --save_data to look at tensors"),
    _refused("clean_l2_cache", "", "", "the timings would be those of a warm cache"),
    _refused("mssanitizer", "", "", NO_SANITIZER),
    _refused("mssanitizer_log", "-msl", "FILE", NO_SANITIZER),
)

CASE = (
    Option("file", "-f", "FILE", "The YAML design."),
    Option("plugin_path", "-p", "PATH", "A generator: a Python file, or a folder of them."),
    Option("seed", "-s", "N", "1234 by default."),
    Option("dtype_numbers", "-dt", "N", "Cases for each dtype."),
    Option("extra_numbers", "-en", "N", "Boundary cases: a number, or all."),
    Option("dtype_filter", "-df", "A,B", "Only these dtypes."),
    _refused("perf_standard", "-ps", "A,B", "write the pair as `perf` in the design's standard"),
    _ignored("log", "-l", "LEVEL", "there is one level of messages"),
)

COMMANDS = {
    "node": NODE,
    "task": TASK,
    "case": CASE,
    "aclnn": (*TASK, *TESTED_NODE),
    "pytorch": (*TASK, DEVICES, OUTPUT_PATH),
}
REFUSED_COMMANDS = {
    "fuzz": "make cases with `plait atk case -s SEED`, then run them with `task`",
    "server": "start `plait worker` on that machine, and add --broker to `task`",
    "dump": "it has no counterpart in Plait",
}
