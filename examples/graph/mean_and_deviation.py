"""A data set's mean and standard deviation per channel: ranks add up their shares by all_reduce.

plait run -n 2 examples/graph/mean_and_deviation.py [FOLDER]
plait graph plan examples/graph/mean_and_deviation.py -n 2
plait graph run examples/graph/mean_and_deviation.py FOLDER -n 2 -o moments
"""

import sys

import numpy as np
import photographs

import plait
from plait import graph as G

PER_RANK = 4


@G.operator(infer=G.Spec((3, 3), "int64"))
def moments(image: np.ndarray) -> np.ndarray:
    """Per channel: the number of pixels, their sum and the sum of their squares, all exact."""
    histograms = [np.bincount(image[..., channel].ravel(), minlength=256) for channel in range(3)]
    return np.stack([np.arange(256) ** power for power in range(3)]) @ np.transpose(histograms)


def build() -> G.Graph:
    graph = G.Graph()
    files = graph.inputs("jpeg", PER_RANK, (G.Dim(max=4 << 20),), "uint8")
    each = [moments(G.decode(jpeg, max_size=(2048, 2048))) for jpeg in files]
    graph.output("moments", G.all_reduce(G.sum(G.stack(each), 0)))
    return graph


def main(folder: str | None = None) -> None:
    comm = plait.init()
    program = build().compile(comm)
    names = photographs.names(folder)
    total = np.zeros((3, 3), np.int64)
    for start in range(0, len(names), PER_RANK * comm.size):
        own = names[start + comm.rank * PER_RANK :][:PER_RANK]
        total += program(jpeg=[photographs.read(name) for name in own])["moments"]
    mean, mean_square = total[1:] / total[0]
    if comm.rank == 0:
        print(f"{len(names)} images, {total[0, 0]} pixels, on a scale from 0 to 1")
        print("mean", *(mean / 255).round(6))
        print("deviation", *(np.sqrt(mean_square - mean**2) / 255).round(6))


if __name__ == "__main__":
    main(*sys.argv[1:2])
