"""Has NumPy and PyTorch write the files under fixtures/.

Run it with a Python that has numpy, ml_dtypes, torch, safetensors and huggingface_hub.
It leaves alone version1.safetensors, which shapegrad wrote and which must never change. It also
leaves the samples of odd files in foreign.rs: beside_*, bn_*, flax_conv, legacy and python2_long.
"""

import json
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
from huggingface_hub import save_torch_state_dict
from safetensors.torch import save_file, save_model
from torch import nn

OUT = Path(__file__).parent / "fixtures"


def numpy_files():
    counting = np.arange(24).reshape(2, 3, 4)
    arrays = {"b1": counting % 3 == 0, "bf16": counting.astype(ml_dtypes.bfloat16)}
    for code in ["f8", "f4", "f2", "i8", "i4", "i2", "i1", "u1"]:
        arrays[code] = counting.astype("<" + code)
        arrays[code + "_big_fortran"] = np.asfortranarray(counting.astype(">" + code))
    arrays["scalar"] = np.float32(2.5)
    arrays["empty"] = np.zeros((0, 3), "f4")
    arrays["objects"] = np.array([{}, []], dtype=object)
    arrays["structured"] = np.zeros(2, [("a", "f4"), ("b", "i4")])
    arrays["u2"] = counting.astype("u2")
    np.savez_compressed(OUT / "compressed.npz", **arrays)
    np.savez(OUT / "stored.npz", f4=arrays["f4"], größe=arrays["i2_big_fortran"])
    np.save(OUT / "f4.npy", arrays["f4"])
    with open(OUT / "version2.npy", "wb") as file:
        np.lib.format.write_array(file, arrays["f4_big_fortran"], version=(2, 0))


def torch_files():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1d(3), nn.ReLU(), nn.Linear(3, 3))
    model[3].weight = model[0].weight
    for _ in range(2):
        model(torch.randn(8, 3))
    x = torch.tensor([[1.0, -2.0, 3.0]])
    metadata = {"output": json.dumps(model.eval()(x)[0].tolist())}

    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    save_file(state, OUT / "state_dict.safetensors", metadata)
    save_model(model, OUT / "tied_once.safetensors", dict(metadata))
    (OUT / "sharded").mkdir(exist_ok=True)
    save_torch_state_dict(state, OUT / "sharded", max_shard_size=100, metadata=metadata)
    torch.save({}, OUT / "pickle.pt")


numpy_files()
torch_files()
