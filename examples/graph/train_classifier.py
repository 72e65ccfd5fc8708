"""Train a small network with DDP on Plait: `plait run -n 2 train_classifier.py FOLDER`.

FOLDER holds a folder of photographs for each class. Every fifth photograph is held out.
"""

import argparse

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

import plait.torch
from plait import graph as G

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SIZE, MAX_SIZE = 64, (8192, 8192)


def augmented(file, label):
    image = G.random_flip(G.random_resized_crop(G.decode(file, max_size=MAX_SIZE), SIZE))
    return G.normalize(G.to_tensor(image), MEAN, STD), label


def centred(file, label):
    image = G.center_crop(G.resize(G.decode(file, max_size=MAX_SIZE), SIZE), SIZE)
    return G.normalize(G.to_tensor(image), MEAN, STD), label


def network(classes):
    layers = []
    for before, after in (3, 16), (16, 32), (32, 64):
        layers += [nn.Conv2d(before, after, 3, 2, 1), nn.GroupNorm(4, after), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def train(model, optimizer, loader):
    """Returns this rank's total loss and its number of samples."""
    totals = torch.zeros(2)
    for batch in loader:
        images, labels = map(torch.from_numpy, batch)
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        totals += torch.tensor([loss.item() * len(images), len(images)])
    return totals


@torch.no_grad()
def evaluate(model, loader):
    """Returns this rank's number of right answers and its number of samples."""
    totals = torch.zeros(2)
    for batch in loader:
        images, labels = map(torch.from_numpy, batch)
        totals += torch.tensor([(model(images).argmax(1) == labels).sum(), len(images)])
    return totals


def main(arguments):
    dist.init_process_group("plait")
    folder = G.ImageFolder(arguments.folder)
    classes = len(folder.classes)
    options = {
        "batch_size": arguments.batch_size,
        "threads": arguments.threads,
        "comm": plait.torch.communicator(),
        "on_error": "skip",
    }
    mix = [G.MixUp(0.2, num_classes=classes), G.CutMix(num_classes=classes)]
    seen = [item for index, item in enumerate(folder) if index % 5]
    training = G.Loader(
        seen, augmented, shuffle=True, mix=mix if arguments.mix else None, **options
    )
    held_out = G.Loader(folder[::5], centred, **options)

    torch.manual_seed(0)
    model = DistributedDataParallel(network(classes))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    for epoch in range(arguments.epochs):
        totals = torch.cat([train(model, optimizer, training), evaluate(model.module, held_out)])
        dist.all_reduce(totals)
        loss, trained, right, tested = totals
        if dist.get_rank() == 0:
            print(
                f"epoch {epoch}: loss {loss / trained:.3f} on {trained:.0f} images; "
                f"{right:.0f} of {tested:.0f} held-out images right"
            )
    if dist.get_rank() == 0:
        for _, path, reason in training.skipped + held_out.skipped:
            print(f"skipped {path}: {reason}")
    dist.destroy_process_group()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--batch-size", type=int, default=32, help="on each rank")
    parser.add_argument("--threads", type=int, default=1, help="of each rank's loader")
    parser.add_argument("--mix", action="store_true", help="apply MixUp or CutMix to each batch")
    main(parser.parse_args())
