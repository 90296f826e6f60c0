"""PyTorch's half of main.rs: `twins.py COMMAND FOLDER`."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import load_torch_model
from safetensors.torch import load_file, load_model, save_file
from torch import nn

folder = Path(sys.argv[2])


def twins():
    """Each layer's number, a new module, and its inputs."""
    for n, source in enumerate(json.loads((folder / "twins.json").read_text())):
        inputs = load_file(folder / f"{n}.inputs")
        yield n, eval(source, {"nn": nn}), [inputs[name] for name in sorted(inputs)]


def run(module, inputs):
    if isinstance(module, nn.MultiheadAttention):
        inputs = [inputs[0], inputs[-1], inputs[-1]]
    output = module(*inputs)
    return (output[0] if isinstance(output, tuple) else output).contiguous()


def give():
    """Saves weights that are far from any layer's initial ones, and the outputs."""
    for n, module, inputs in twins():
        for parameter in module.parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
        run(module.train(), inputs)  # moves the running statistics
        save_file(module.state_dict(), folder / f"{n}.theirs")
        save_file({"tensor": run(module.eval(), inputs)}, folder / f"{n}.their_output")


def take():
    for n, module, inputs in twins():
        state = load_file(folder / f"{n}.ours")
        module.load_state_dict(state, strict=True)
        torch.testing.assert_close(state, load_file(folder / f"{n}.theirs"), rtol=0, atol=0)
        ours = load_file(folder / f"{n}.our_output")["tensor"]
        torch.testing.assert_close(ours, run(module.eval(), inputs), rtol=1e-5, atol=1e-5)


def tied():
    readers = [
        lambda model: model.load_state_dict(load_file(folder / "twice"), strict=True),
        lambda model: load_model(model, folder / "once", strict=True),
        lambda model: load_torch_model(model, folder / "shards", strict=True),
    ]
    for read in readers:
        model = nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 3, bias=False))
        model[1].weight = model[0].weight
        read(model)
        assert model[1].weight.tolist() == [[0, 1], [2, 3], [4, 5]]


def numpy():
    expected = np.arange(6).reshape(2, 3).T
    assert np.array_equal(np.load(folder / "x.npy"), expected)
    for name in ["stored.npz", "compressed.npz"]:
        arrays = dict(np.load(folder / name))
        assert arrays.pop("scalar").shape == () and arrays.pop("empty").shape == (0, 2)
        assert len(arrays) == 10
        for dtype, array in arrays.items():
            wanted = expected.astype(dtype.replace("bfloat16", "float32"))
            np.testing.assert_array_equal(array, wanted, strict=True)


torch.manual_seed(0)
with torch.no_grad():
    {"give": give, "take": take, "tied": tied, "numpy": numpy}[sys.argv[1]]()
