"""Each rank decodes its share of a batch, and all_gather gives every rank the whole of it.

plait run -n 2 examples/graph/sharded_batch.py [FOLDER]
plait graph plan examples/graph/sharded_batch.py -n 2
plait graph run examples/graph/sharded_batch.py FOLDER -n 2 -o batches
"""

import sys

import photographs

import plait
from plait import graph as G

PER_RANK = 4
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def build() -> G.Graph:
    graph = G.Graph()
    images = []
    for jpeg in graph.inputs("jpeg", PER_RANK, (G.Dim(max=4 << 20),), "uint8"):
        image = G.center_crop(G.resize(G.decode(jpeg, max_size=(2048, 2048)), 256), 224)
        images.append(G.normalize(G.to_tensor(image), MEAN, STD))
    graph.output("batch", G.all_gather(G.stack(images)))
    return graph


def main(folder: str | None = None) -> None:
    comm = plait.init()
    program = build().compile(comm)
    names = photographs.names(folder)
    for start in range(0, len(names), PER_RANK * comm.size):
        # In the last batch a rank may have fewer files, or none. It calls the program all the same.
        own = names[start + comm.rank * PER_RANK :][:PER_RANK]
        batch = program(jpeg=[photographs.read(name) for name in own])["batch"]
        print(f"rank {comm.rank} decoded {len(own)} of {batch.shape}, with mean {batch.mean():.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:2])
