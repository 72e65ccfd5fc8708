"""Runs one case on a backend in this process, which spares the start of workers."""

import json

from plait.testkit.backends.interface import ExecutionRequest
from plait.testkit.cases.model import parse_case
from plait.testkit.data.arguments import make_inputs
from plait.testkit.job import Job, Node
from plait.testkit.worker.backends import open_backend


def tensor(shape=(3, 4), dtype="fp32", name="", values=(-2, 2), **more):
    fields = {"name": name, "type": "tensor", "dtype": dtype, "shape": list(shape)}
    return {**fields, "range_values": list(values), **more}


def attr(value, name="", dtype=None):
    dtype = dtype or {int: "int", str: "string", bool: "bool", float: "double"}[type(value)]
    return {"name": name, "type": "attr", "dtype": dtype, "range_values": value}


def case(name, *inputs, **more):
    return {"name": name, "inputs": list(inputs), "standard": {"acc": "equal"}, **more}


def numbered(*cases):
    return [{**each, "id": number} for number, each in enumerate(cases)]


def execute(fields, is_benchmark=False, **settings):
    """The run, its outputs, and the inputs as they were before it."""
    job = Job(case_file="cases.json", nodes=(node := Node(name="dut", backend="cpu"),), **settings)
    config = parse_case(json.dumps(fields), job)
    request = ExecutionRequest(config, make_inputs(config, job), is_benchmark)
    return *open_backend(job, node, 0).execute(request), make_inputs(config, job)
