"""Times greedy generation with SmolLM2 beside transformers, both in f32, taking turns.

Each side's time covers the prompt and the new tokens, and not the loading. transformers is
warmed up first; shapegrad starts cold in every round. Prints the median rates and their ratio.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
parser.add_argument("--prompt", default="Once upon a time, in a small town by the sea,")
parser.add_argument("--tokens", type=int, default=100)
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--threads", type=int, default=torch.get_num_threads())
parser.add_argument("--require", type=float, default=0, help="fail under this speed-up")
args = parser.parse_args()

torch.set_num_threads(args.threads)
tokenizer = AutoTokenizer.from_pretrained(args.model)
model = AutoModelForCausalLM.from_pretrained(args.model, dtype=torch.float32)
inputs = tokenizer(args.prompt, return_tensors="pt")


def transformers(tokens):
    start = time.perf_counter()
    with torch.inference_mode():
        ids = model.generate(**inputs, max_new_tokens=tokens, do_sample=False)[0]
    rate = (len(ids) - inputs.input_ids.shape[1]) / (time.perf_counter() - start)
    return rate, tokenizer.decode(ids, skip_special_tokens=True)


def shapegrad():
    command = ["cargo", "run", "-q", "--release", "-p", "pretrained", "--bin", "generate", "--"]
    command += ["--model", args.model, "--prompt", args.prompt, "--tokens", str(args.tokens)]
    env = {**os.environ, "RAYON_NUM_THREADS": str(args.threads)}
    done = subprocess.run(
        command, cwd=Path(__file__).parent, env=env, capture_output=True, text=True, check=False
    )
    if done.returncode:
        sys.exit(done.stderr)
    return float(done.stderr.split()[-2]), done.stdout.removesuffix("\n")


transformers(8)
rounds = [(shapegrad(), transformers(args.tokens)) for _ in range(args.rounds)]
if any(ours[1] != theirs[1] for ours, theirs in rounds):
    sys.exit(f"the texts differ: {rounds}")
ours, theirs = (statistics.median(rate for rate, _ in side) for side in zip(*rounds))
print(f"shapegrad {ours:.1f} tokens/s, transformers {theirs:.1f}, speed-up {ours / theirs:.2f}")
sys.exit(ours / theirs < args.require)
