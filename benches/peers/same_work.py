#!/usr/bin/env python3
"""Check that the race is over the same work. Run it from the project's root.

For each workload, PyTorch starts from shapegrad's weights and batch, and the first three losses
must agree within 1e-4; for per-sample gradients, the norm of each. Needs `pip install torch safetensors`.
"""

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import torch_per_sample
from safetensors.torch import load_file
from torch_steps import build, make_optimizer

# `encoder` is left out, because the two sides draw different dropout masks.
WORKLOADS = ["tiny", "mlp", "cnn", "gpt", "resnet", "lstm", "mobile", "autoencoder"]
WORKLOADS += torch_per_sample.WORKLOADS


def natural(path):
    """Sorts paths as the layers run: `2` before `10`."""
    return [f"{int(part):09}" if part.isdigit() else part for part in path.split(".")]


def load(model, saved):
    """Gives `model` the saved weights, and returns the saved batch."""
    batch = saved.pop("1.0"), saved.pop("1.1")
    # The two sides nest their layers differently, but name and order them alike.
    ours = sorted((re.sub(r"^0\.", "", path) for path in saved), key=natural)
    theirs = sorted(model.state_dict(), key=natural)
    model.load_state_dict({t: saved[f"0.{o}"] for t, o in zip(theirs, ours, strict=True)})
    return batch


def their_norms(name, saved):
    model = torch_per_sample.build(name)
    return torch_per_sample.gradients(model, *load(model, saved)).double().norm(dim=1).tolist()


def their_losses(name, saved):
    model, _, _, loss_of, kind = build(name)
    x, y = load(model, saved)
    optimizer = make_optimizer(kind, model)
    for _ in range(3):
        optimizer.zero_grad()
        loss = loss_of(model(x), y if y.is_floating_point() else y.flatten())
        loss.backward()
        optimizer.step()
        yield loss.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=WORKLOADS)
    parser.add_argument("--ours", default="cargo bench --quiet --bench steps --")
    args = parser.parse_args()
    torch.set_flush_denormal(True)
    agree = True
    for name in args.workloads:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "start.safetensors"
            command = [*shlex.split(args.ours), name, "--export", path]
            output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            their_side = their_norms if name in torch_per_sample.WORKLOADS else their_losses
            ours, theirs = map(float, output.split()), their_side(name, load_file(path))
            pairs = list(zip(ours, theirs, strict=True))
        gaps = [abs(a - b) for a, b in pairs]
        print(name, *(f"{a:.6f}/{b:.6f}" for a, b in pairs[:3]), f"largest gap {max(gaps):.1e}")
        agree &= all(gap <= 1e-4 for gap in gaps)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
