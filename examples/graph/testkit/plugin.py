"""Graph mode's operators in the test kit. The node named `dut` compiles a graph; others do not.

    plait test cases.json --plugin plugin.py --node dut=cpu --node ref=cpu
    plait test collectives.json --plugin plugin.py \
        --node dut=dist:plait,ranks=3 --node ref=dist:gloo,ranks=3

A case's `name` is a function of `plait.graph`. Its tensors become inputs of the graph, and those
with a name are passed by that keyword. The attr `options` holds the constant arguments as a Python
literal, and `layout` is that of the first tensor. Options in `mistake` go to the graph alone, to
show that a case's tolerance would catch them.
"""

import ast
import io

import collective_references
import image_references
import numpy as np
import tensor_references
import torch
import torch.distributed as dist
from atk.tasks.api_execute import register
from atk.tasks.api_execute.base_api import BaseApi
from PIL import Image

import plait.torch
from plait import graph as G

ROOM = 3  # Heights and widths are declared larger than they are, as for a folder of images.


@G.operator
def running_total(x, *, axis):
    return np.cumsum(x, axis, x.dtype)


# Those that are not called as `function(*operands, **options)`.
CALLS = {
    "operator": running_total,
    "stack": lambda *items: G.stack(items),
    "add_all": lambda *items, **options: G.add_all(items, **options),
}


@register("graph")
class GraphOperator(BaseApi):
    comm = None

    def __call__(self, input_data, with_output=False):
        named = dict(input_data.kwargs)
        options, layout = ast.literal_eval(named.pop("options", "{}")), named.pop("layout", None)
        mistake = ast.literal_eval(named.pop("mistake", "{}"))
        operands = [tensor.numpy() for tensor in input_data.args]
        values = {name: tensor.numpy() for name, tensor in named.items()}
        if "jpeg" in options:
            operands[0] = encoded(operands[0], **options.pop("jpeg"))
        if self.name == "dut":
            result = self.compiled(operands, layout, values, options | mistake)
        else:
            result = self.reference(operands, layout, values, options)
        # Off the root of a gather, say, there is none.
        return torch.tensor(False) if result is None else torch.from_numpy(np.array(result))

    def compiled(self, operands, layout, values, options):
        graph, data = G.Graph(), {f"operand{n}": array for n, array in enumerate(operands)}
        if layout in ("NV12", "NV21"):
            size, (rows, row_bytes) = options.pop("size"), operands[0].shape
            first = graph.yuv_input("operand0", size, layout, strides=(rows * 2 // 3, row_bytes))
        else:
            first = declare(graph, "operand0", operands[0], layout)
        others = [declare(graph, name, data[name]) for name in list(data)[1:]]
        keywords = {name: declare(graph, name, array) for name, array in values.items()}
        call = CALLS.get(self.api_name) or getattr(G, self.api_name)
        graph.output("result", call(first, *others, **keywords, **options))
        return graph.compile(self.comm)(**data, **values)["result"]

    def reference(self, operands, layout, values, options):
        if function := tensor_references.FUNCTIONS.get(self.api_name):
            return function(*map(torch.from_numpy, operands), **options).numpy()
        return image_references.compute(self.api_name, operands[0], layout, values, options)


@register("graph_collective")
class GraphCollective(GraphOperator):
    def compiled(self, operands, layout, values, options):
        self.comm = plait.torch.communicator()
        x, options = own_share(*operands, **options)
        return super().compiled([x], layout, values, options)

    def reference(self, operands, layout, values, options):
        x, options = own_share(*operands, **options)
        result = getattr(collective_references, self.api_name)(torch.from_numpy(x), **options)
        return None if result is None else result.numpy()


def own_share(pattern, rows=None, matrix=None, **options):
    """Every rank is given the same tensor, so each makes one of its own from it.

    `rows` has each rank's number of rows; `matrix` has how many each sends to each.
    """
    rank = dist.get_rank()
    x = np.roll(pattern, rank) + rank
    if rows:
        return x[: rows[rank]], {**options, "counts": rows}
    if matrix:
        counts = {"send_counts": matrix[rank], "recv_counts": [row[rank] for row in matrix]}
        return x[: sum(matrix[rank])], counts
    return x, options


def declare(graph, name, array, layout=None):
    shape = list(array.shape)
    for axis, letter in enumerate(layout or ""):
        if letter in "HW":
            shape[axis] = G.Dim(shape[axis] + ROOM, 1)
    return graph.input(name, shape, array.dtype, layout)


def encoded(pixels, mode="RGB", orientation=1, **settings):
    file, exif = io.BytesIO(), Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(pixels).convert(mode).save(file, "JPEG", exif=exif, **settings)
    return np.frombuffer(file.getvalue(), np.uint8)
