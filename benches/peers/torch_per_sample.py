#!/usr/bin/env python3
"""Time `torch.func.vmap(grad)`: the gradients of 256 samples, each as one vector.

This file defines the workloads. Prints one `WORKLOAD MEDIAN_MICROSECONDS` line each.

    torch_per_sample.py mlp_per_sample cnn_per_sample --threads 2
"""

import argparse
from functools import partial

import torch
import torch.nn.functional as F
from torch import nn
from torch.func import functional_call, grad, vmap
from torch_steps import median_microseconds

WORKLOADS = ["mlp_per_sample", "cnn_per_sample"]
SAMPLES = 256


def build(name):
    if name == "mlp_per_sample":
        return nn.Sequential(
            nn.Flatten(), nn.Linear(784, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)
        )
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Flatten(), nn.Linear(1568, 10),
    )  # fmt: skip


def gradients(model, images, labels):
    """`[samples, parameters]`"""

    def loss(weights, image, label):
        return F.cross_entropy(functional_call(model, weights, image[None]), label[None])

    weights = {path: weight.detach() for path, weight in model.named_parameters()}
    each = vmap(grad(loss), in_dims=(None, 0, 0))(weights, images, labels)
    return torch.cat([slopes.flatten(1) for slopes in each.values()], 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="+", choices=WORKLOADS)
    parser.add_argument("--batch-factor", type=int, default=1)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seconds", type=float, default=2.0)
    parser.set_defaults(device="cpu")
    args = parser.parse_args()
    if args.threads:
        torch.set_num_threads(args.threads)
    samples = SAMPLES * args.batch_factor
    for name in args.workloads:
        torch.manual_seed(0)
        batch = torch.randn(samples, 1, 28, 28), torch.randint(10, (samples,))
        step = partial(gradients, build(name), *batch)
        print(name, round(median_microseconds(step, args), 1), flush=True)


if __name__ == "__main__":
    main()
