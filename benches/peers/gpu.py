#!/usr/bin/env python3
"""Check and time the CUDA device: its tests, compute-sanitizer, and the race against PyTorch.

    gpu.py                      everything; exit 1 unless all pass and each goal is reached
    gpu.py --only race --tf32   the race alone, with TF32 on both sides
    gpu.py --build DIR          only build the two programs, into DIR; this needs no GPU
    gpu.py --binaries DIR       use programs that were built that way; this needs no Rust

Run it from the project's root, with a Python whose PyTorch is built for CUDA 13. Both sides then use
the NVIDIA libraries that came with it.
"""

import argparse
import importlib.util
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

WORKLOADS = ["tiny", "mlp", "cnn", "gpt", "resnet"]
# A workload, our switches, PyTorch's mode, and the speed-up to reach; None is only reported.
RACES = [
    *((name, [], "eager", 1.5) for name in WORKLOADS),
    *((name, ["--graph"], "graph", 1.0) for name in WORKLOADS),
    ("gpt2", ["--bf16"], "eager", 0.9),
    ("gpt2", ["--bf16", "--graph"], "compile", None),
]


def build(folder):
    """Builds the GPU tests and the benchmark, and copies them to `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    command = "cargo build --release --features cuda --test gpu --bench steps"
    command += " --message-format json-render-diagnostics"
    output = subprocess.run(command.split(), stdout=subprocess.PIPE, text=True, check=True).stdout
    for message in map(json.loads, output.splitlines()):
        if message.get("executable"):
            shutil.copy(message["executable"], folder / message["target"]["name"])


def library_path():
    """The library folders of the installed nvidia-* wheels, before the present path."""
    spec = importlib.util.find_spec("nvidia")
    roots = spec.submodule_search_locations if spec else []
    folders = [str(folder) for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    return os.pathsep.join(filter(None, [*folders, os.environ.get("LD_LIBRARY_PATH")]))


def test(folder, prefix=(), filters=()):
    command = [*prefix, folder / "gpu", "--include-ignored", "--test-threads", "1", *filters]
    return subprocess.run(command, check=False).returncode == 0


def sanitize(folder):
    if not shutil.which("compute-sanitizer"):
        print("compute-sanitizer is not on the PATH; it comes with the CUDA toolkit")
        return False
    # The test of running out of memory makes a call fail on purpose.
    prefix = ["compute-sanitizer", "--error-exitcode", "1", "--report-api-errors", "no", "--tool"]
    # The op table's finite differences launch the same kernels over and over.
    runs = {
        "memcheck": ["--skip", "table_"],
        "racecheck": ["kernels::"],
        "synccheck": ["kernels::"],
    }
    outcomes = [test(folder, [*prefix, tool], filters) for tool, filters in runs.items()]
    return all(outcomes)


def peer(name, mode, bf16, tf32):
    """Times PyTorch as torch_steps.py does, and prints the same two lines as our benchmark."""
    import torch
    import torch_steps

    # PyTorch's default is TF32 for convolutions and not for products.
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
    sys.argv[1:] = [name, "--device", "cuda", "--mode", mode, *["--bf16"] * bf16]
    torch_steps.main()
    print("memory", torch.cuda.max_memory_reserved())


def measure(command, name):
    """A side's microseconds for a step, and its peak memory in bytes."""
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    rows = dict(row for row in map(str.split, output.splitlines()) if len(row) == 2)
    return float(rows[name]), int(rows["memory"])


def race_one(folder, name, switches, mode, goal, args):
    shared = ["--tf32"] * args.tf32
    sides = [
        [folder / "steps", name, "--device", "cuda", *switches, *shared],
        [sys.executable, __file__, "--peer", name, mode, *shared, *{"--bf16"} & {*switches}],
    ]
    label = f"{' '.join([name, *switches])} against {mode}:"
    try:
        rounds = [[measure(side, name) for side in sides] for _ in range(args.rounds)]
    except subprocess.CalledProcessError as error:
        print(label, error, flush=True)
        return goal is None
    (ours, our_memory), (theirs, their_memory) = (
        map(statistics.median, zip(*side)) for side in zip(*rounds)
    )
    reached = (
        goal is None or theirs / ours >= goal and (name != "gpt2" or our_memory <= their_memory)
    )
    print(
        f"{label} ours {ours:.1f} us in {our_memory / 1e6:.0f} MB,",
        f"PyTorch {theirs:.1f} us in {their_memory / 1e6:.0f} MB, {theirs / ours:.2f}x",
        "" if goal is None else f"(goal {goal}: {'reached' if reached else 'MISSED'})",
        flush=True,
    )
    return reached


def race(folder, args):
    outcomes = [race_one(folder, *row, args) for row in RACES]
    return all(outcomes)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=["tests", "sanitizer", "race"])
    parser.add_argument("--build", type=Path, metavar="DIR")
    parser.add_argument("--binaries", type=Path, metavar="DIR")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 on both sides")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--peer", nargs=2, help=argparse.SUPPRESS)
    parser.add_argument("--bf16", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peer:
        return peer(*args.peer, args.bf16, args.tf32)
    if args.build:
        return build(args.build)

    with tempfile.TemporaryDirectory() as scratch:
        folder = (args.binaries or Path(scratch)).resolve()
        if not args.binaries:
            build(folder)
        os.environ["LD_LIBRARY_PATH"] = library_path()
        # The tests would look where they were built.
        os.environ.setdefault("SHAPEGRAD_CASES", "tests/reference/cases.jsonl")
        stages = {
            "tests": lambda: test(folder),
            "sanitizer": lambda: sanitize(folder),
            "race": lambda: race(folder, args),
        }
        passed = {stage: stages[stage]() for stage in args.only or stages}
    print(", ".join(f"{stage} {'passed' if ok else 'FAILED'}" for stage, ok in passed.items()))
    return 0 if all(passed.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
