#!/usr/bin/env python3
"""Race shapegrad's f32 matrix product against torch.mm. Run it from the project's root.

    gemm_race.py --goal 0.95      exit 1 unless every ratio of rates reaches the goal

The sides take turns, and a ratio compares the medians over the rounds.
"""

import argparse
import os
import shlex
import statistics
import subprocess
import sys
import time

import torch


def ours(command, sizes):
    output = subprocess.run(
        [*command, f"gemm_{sizes}_"], stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    return {row[0][-2:]: float(row[1]) for row in map(str.split, output.splitlines())}


def theirs(side, form):
    a, b = (torch.randn(side, side) for _ in form)
    a, b = (x.T if letter == "t" else x for x, letter in zip((a, b), form))
    out, samples, deadline = torch.empty(side, side), [], time.perf_counter() + 0.3
    while len(samples) < 5 or time.perf_counter() < deadline:
        start = time.perf_counter()
        torch.mm(a, b, out=out)
        samples.append(time.perf_counter() - start)
    return 1e6 * statistics.median(samples)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--goal", type=float, default=0)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--ours", default="cargo bench --quiet --bench kernels --")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    os.environ["RAYON_NUM_THREADS"] = str(args.threads)

    worst = float("inf")
    for side in [32, 64, 100, 128, 256, 512, 1000, 1024, 2048]:
        rounds = []
        for _ in range(args.rounds):
            times = ours(shlex.split(args.ours), f"{side}x{side}x{side}")
            rounds.append({form: (mine, theirs(side, form)) for form, mine in times.items()})
        print(f"{side:>5}", end="")
        for form in rounds[0]:
            mine, peer = map(statistics.median, zip(*(times[form] for times in rounds)))
            worst = min(worst, peer / mine)
            print(f"  {form} {2e-3 * side**3 / mine:6.1f} GFLOP/s {peer / mine:5.2f}x", end="")
        print(flush=True)
    print(f"lowest ratio {worst:.2f}")
    return 0 if worst >= args.goal else 1


if __name__ == "__main__":
    sys.exit(main())
