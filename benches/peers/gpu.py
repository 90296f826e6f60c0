#!/usr/bin/env python3
"""Check and time the CUDA device, and write one report. Exit 1 unless all passes and each goal is met.

    gpu.py                      every part, in the order below
    gpu.py tests race           those parts; the report keeps what the others found before
    gpu.py --build DIR          only build the two programs, into DIR; this needs no GPU
    gpu.py --binaries DIR       use programs that were built that way; this needs no Rust

Each part goes on after a failure, and stops within 10 minutes. Building comes on top of that.

    tests       kernels, memory, transfers, and compiled and captured steps against plain ones
    reference   PyTorch's values and gradients, in each float type
    race        five small models, plain, compiled and captured, against PyTorch
    gpt2        the same for GPT-2 in bf16, and against torch.compile
    nccl        the collectives on one GPU, and between two if there are two
    table       the op table
    memcheck    `tests` and `reference` under the CUDA toolkit's compute-sanitizer
    racecheck   the kernels' tests under its checks of shared memory and barriers

Run it on Linux from the project's root, with a Python whose PyTorch is built for CUDA. Both sides then
use the NVIDIA libraries that came with it.
"""

import argparse
import ctypes
import importlib.metadata
import importlib.util
import json
import os
import platform
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gpu_report import Part, Report

WORKLOADS = ["tiny", "mlp", "cnn", "gpt", "resnet"]
OUR_MODES = {"plain": [], "compiled": ["--compiled"], "captured": ["--graph"]}
# Our mode, PyTorch's, the speed-up to reach, and whether that must take no more memory.
SMALL_GOALS = [
    ("plain", "eager", 1.5, False),
    ("compiled", "graph", 1.0, False),
    ("captured", "graph", 1.0, False),
]
GPT2_GOALS = [
    ("plain", "eager", 0.9, True),
    ("compiled", "graph", 1.0, False),
    ("captured", "graph", 1.0, False),
    ("compiled", "compile", 1.0, False),
]
# Patterns for the tests' names. Those in `emulated` never use a GPU.
TESTS = "(?!reference_|table_|nccl::|emulated::)"
REFERENCE = "reference_"


def build(folder):
    """Builds the GPU tests and the benchmark, and copies them to `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    command = "cargo build --release --features cuda,fft,linalg --test gpu --bench steps"
    command += " --message-format json-render-diagnostics"
    output = subprocess.run(command.split(), stdout=subprocess.PIPE, text=True, check=True).stdout
    for message in map(json.loads, output.splitlines()):
        if message.get("executable"):
            shutil.copy(message["executable"], folder / message["target"]["name"])


def library_path(links):
    """The library folders of the installed nvidia-* wheels, before the present path.

    A name with no version is opened first, and is the only one tried for NCCL. The wheels have none,
    so this makes them in the folder `links`.
    """
    spec = importlib.util.find_spec("nvidia")
    roots = spec.submodule_search_locations if spec else []
    folders = [folder for root in roots for folder in sorted(Path(root).glob("*/lib"))]
    for name in ["nvrtc", "cublas", "cublasLt", "cudnn", "nccl"]:
        if files := [file for folder in folders for file in folder.glob(f"lib{name}.so.*")]:
            (links / f"lib{name}.so").symlink_to(files[0])
    paths = [links, *folders, os.environ.get("LD_LIBRARY_PATH")]
    return os.pathsep.join(str(path) for path in paths if path)


def count_gpus():
    for name in ["libcuda.so", "libcuda.so.1"]:
        try:
            driver, count = ctypes.CDLL(name), ctypes.c_int()
        except OSError:
            continue
        has_failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
        return 0 if has_failed else count.value
    return 0


def describe_machine():
    def said_by(command):
        try:
            done = subprocess.run(command.split(), capture_output=True, timeout=10, check=True)
        except (OSError, subprocess.SubprocessError):
            return "unknown"
        return "; ".join(done.stdout.decode().splitlines())

    query = "--query-gpu=name,compute_cap,memory.total,driver_version --format=csv,noheader"
    wheels = {
        f"{wheel.name} {wheel.version}"
        for wheel in importlib.metadata.distributions()
        if re.match("torch$|nvidia-(cuda-nvrtc|cublas|cudnn|nccl)", wheel.name or "")
    }
    return [
        f"- commit: {said_by('git describe --always --dirty')}",
        f"- host: {platform.platform()}, {os.cpu_count()} cores",
        f"- GPUs in use: {count_gpus()}",
        f"- name, capability, memory and driver: {said_by(f'nvidia-smi {query}')}",
        f"- packages: {', '.join(sorted(wheels)) or 'none'}",
    ]


def run_tests(part, args, pattern, tool=None, share=0.4):
    """Gives each test a process, since a fault on the GPU fails all later work in its own."""
    program = [args.binaries / "gpu", "--include-ignored"]

    def matching(output):
        return re.findall(rf"^((?={pattern})\S+): test$", output, re.MULTILINE) or None

    prefix, variables = [], {}
    if tool:
        # The test of running out of memory makes a call fail on purpose.
        prefix = ["compute-sanitizer", "--report-api-errors", "no"]
        prefix += ["--tool", tool, "--error-exitcode", "1"]
        variables = {"SHAPEGRAD_EXACT_MEMORY": "1"}
        if not shutil.which(prefix[0]):
            return part.note(f"{tool}: compute-sanitizer is not on the PATH", False)

    def run(name):
        label, start = f"{name} under {tool}" if tool else name, time.monotonic()
        command = [*prefix, *program, "--exact", name, "--nocapture"]
        if part.run(label, command, re.compile(" 1 passed;").search, share, variables):
            part.note(f"{label}: {time.monotonic() - start:.0f} s")

    names = part.run("listing the tests", [*program, "--list"], matching)
    part.each(run, names or [], args.jobs)


def nccl(part, args):
    if count_gpus() >= 2:
        return run_tests(part, args, "nccl::")
    run_tests(part, args, "nccl::one_gpu")
    part.note("nccl::two_gpus: left out, since there is no second GPU")


def racecheck(part, args):
    for tool in ["racecheck", "synccheck"]:
        run_tests(part, args, "kernels::", tool)


def race(part, args, name, goals, bf16=False, share=0.15):
    """In bf16, both sides have bf16 weights and activations, and f32 masters and moments."""
    shared = [name, "--device", "cuda", "--seconds", args.seconds, *["--tf32"] * args.tf32]
    ours = [args.binaries / "steps", *shared, *["--bf16"] * bf16]
    theirs = [sys.executable, Path(__file__).with_name("torch_steps.py"), *shared]
    theirs += ["--bf16-weights"] * bf16
    commands = {}
    for our_mode, their_mode, *_ in goals:
        commands[our_mode] = [*ours, *OUR_MODES[our_mode]]
        commands[f"PyTorch's {their_mode}"] = [*theirs, "--mode", their_mode]

    def read(output):
        """The microseconds of a step, and the peak memory in bytes."""
        rows = dict(re.findall(r"^(\w+) ([\d.]+)$", output, re.MULTILINE))
        return (float(rows[name]), float(rows["memory"])) if {name, "memory"} <= {*rows} else None

    # A side that has failed is not run again, and has no figure.
    samples = {side: [] for side in commands}
    for _ in range(args.rounds):
        for side in list(samples):
            if sample := part.run(f"{name}, {side}", commands[side], read, share):
                samples[side].append(sample)
            else:
                del samples[side]
    medians = {side: [*map(statistics.median, zip(*rows))] for side, rows in samples.items()}

    def figure(side):
        if side not in medians:
            return f"{side} has no time"
        return f"{side} {medians[side][0]:.1f} us in {medians[side][1] / 1e6:.0f} MB"

    for our_mode, their_mode, goal, is_lean in goals:
        sides = [our_mode, f"PyTorch's {their_mode}"]
        text = f"{name}{' with TF32' * args.tf32}: {', '.join(map(figure, sides))}"
        if not all(side in medians for side in sides):
            part.note(text, False)
            continue
        (our_time, our_memory), (their_time, their_memory) = map(medians.get, sides)
        speed_up = their_time / our_time
        text += f": {speed_up:.2f}x, where the goal is {goal}x{' in no more memory' * is_lean}"
        part.note(text, speed_up >= goal and (our_memory <= their_memory or not is_lean))


def race_small(part, args):
    for name in WORKLOADS:
        race(part, args, name, SMALL_GOALS)


PARTS = {
    "tests": lambda part, args: run_tests(part, args, TESTS),
    "reference": lambda part, args: run_tests(part, args, REFERENCE, share=1),
    "race": race_small,
    "gpt2": lambda part, args: race(part, args, "gpt2", GPT2_GOALS, bf16=True, share=0.6),
    "nccl": nccl,
    "table": lambda part, args: run_tests(part, args, "table_", share=1),
    "memcheck": lambda part, args: run_tests(part, args, f"{TESTS}|{REFERENCE}", "memcheck", 1),
    "racecheck": racecheck,
}


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    option = parser.add_argument
    option("parts", nargs="*", metavar="PART")
    option("--report", type=Path, default=Path("gpu-report.md"), help="default: %(default)s")
    option("--build", type=Path, metavar="DIR")
    option("--binaries", type=Path, metavar="DIR")
    option("--limit", type=float, default=570, help="the seconds that a part may take (570)")
    option("--jobs", type=int, default=min(8, os.cpu_count()), help="tests that run at once")
    option("--rounds", type=int, default=1, help="runs of each side in a race (1)")
    option("--seconds", type=float, default=2, help="how long each of those is timed for (2)")
    option("--tf32", action="store_true", help="allow TF32 on both sides")
    args = parser.parse_args()
    if unknown := [name for name in args.parts if name not in PARTS]:
        parser.error(f"no part is called {unknown[0]}; there are {', '.join(PARTS)}")
    if min(args.limit, args.jobs, args.rounds) <= 0:
        parser.error("--limit, --jobs and --rounds must be positive")
    return args


def main():
    args = parse_arguments()
    if args.build:
        return build(args.build)
    # Each command has a process group of its own, which only an orderly exit ends.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("gpu.py was told to stop"))
    report = Report(args.report, ["machine", *PARTS])
    report.put("machine", time.strftime("%Y-%m-%d"), describe_machine())
    failed = []
    with tempfile.TemporaryDirectory() as scratch:
        if not args.binaries:
            args.binaries = Path(scratch)
            build(args.binaries)
        args.binaries = args.binaries.resolve()
        os.environ["LD_LIBRARY_PATH"] = library_path(Path(scratch))
        # The tests would look where they were built.
        os.environ.setdefault("SHAPEGRAD_CASES", "tests/reference/cases.jsonl")
        for name in args.parts or PARTS:
            print(f"## {name}", flush=True)
            part = Part(name, report, args.limit)
            PARTS[name](part, args)
            if not part.finish():
                failed.append(name)
    verdict = f"FAILED: {', '.join(failed)}" if failed else "All passed"
    print(f"{verdict}. The report is {args.report}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
