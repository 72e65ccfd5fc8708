"""Time the loader on 1 and 2 threads: `python loader_speed.py FOLDER [SAMPLES]`.

With SAMPLES, it instead runs one epoch of that many, and prints the peak memory on the way.
"""

import resource
import statistics
import sys
import time
from itertools import cycle, islice

from plait import graph as G

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ROUNDS, SAMPLES_PER_ROUND = 7, 1024


def sample(file, label):
    image = G.random_flip(G.random_resized_crop(G.decode(file, max_size=(4096, 4096)), 224))
    return G.normalize(G.to_tensor(image), MEAN, STD), label


def loader_of(folder, samples, threads):
    data = list(islice(cycle(folder), samples))
    return G.Loader(data, sample, batch_size=64, shuffle=True, threads=threads)


def images_per_second(loader):
    start = time.perf_counter()
    return sum(len(images) for images, _ in loader) / (time.perf_counter() - start)


def show_speed(folder):
    loaders = [loader_of(folder, SAMPLES_PER_ROUND, threads) for threads in (1, 2)]
    rounds = [list(map(images_per_second, loaders)) for _ in range(ROUNDS)]
    one, two = map(statistics.median, zip(*rounds, strict=True))
    print(f"images per second: {one:.0f} on 1 thread, {two:.0f} on 2, which is {two / one:.2f}x")


def show_memory(folder, samples):
    loader, seen = loader_of(folder, samples, threads=2), 0
    print(f"planned: {loader.planned_bytes / 2**20:.1f} MiB")
    for number, (images, _) in enumerate(loader, 1):
        seen += len(images)
        if number % max(len(loader) // 10, 1) == 0 or seen == samples:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10
            print(f"peak after {seen} samples: {peak:.1f} MiB", flush=True)


if __name__ == "__main__":
    if len(sys.argv) == 2:
        show_speed(G.ImageFolder(sys.argv[1]))
    elif len(sys.argv) == 3:
        show_memory(G.ImageFolder(sys.argv[1]), int(sys.argv[2]))
    else:
        sys.exit(__doc__)
