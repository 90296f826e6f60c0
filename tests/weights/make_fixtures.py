"""Has PyTorch and PEFT write pytorch.safetensors, in float64. It needs torch, peft and safetensors."""

from pathlib import Path
from unittest import mock

import peft
import torch
from safetensors.torch import save_file
from torch import nn

torch.set_default_dtype(torch.float64)
torch.manual_seed(0)
saved = {}
x, y = torch.randn(6, 3), torch.randn(6, 2)


def save(prefix, tensors):
    saved.update(
        {
            f"{prefix}.{name}": t.detach().clone().contiguous()
            for name, t in tensors.items()
        }
    )


def network():
    return nn.Sequential(nn.Linear(3, 5), nn.Tanh(), nn.Linear(5, 2))


def loss_of(model):
    return nn.functional.mse_loss(model(x), y)


def train(name, model, optimizers, steps=4):
    """Saves the loss before each step."""
    losses = []
    for _ in range(steps):
        model.zero_grad()
        losses.append(loss_of(model))
        losses[-1].backward()
        for optimizer in optimizers:
            optimizer.step()
    saved[f"{name}.losses"] = torch.stack(losses).detach()


def save_vector(name, model):
    saved[f"{name}.end"] = nn.utils.parameters_to_vector(model.parameters()).detach()


def lora():
    model = peft.get_peft_model(
        network(), peft.LoraConfig(r=2, lora_alpha=6, target_modules=["0", "2"])
    )
    state = model.base_model.model.state_dict()
    save(
        "lora.start",
        {
            k.replace(".base_layer", "").replace(".default", ""): t
            for k, t in state.items()
        },
    )
    train(
        "lora",
        model,
        [
            torch.optim.AdamW(
                [p for p in model.parameters() if p.requires_grad], lr=0.05
            )
        ],
    )
    save_vector("lora", model.merge_and_unload())


def norms():
    for name, wrap in [
        ("weight_norm", nn.utils.weight_norm),
        ("spectral_norm", nn.utils.spectral_norm),
    ]:
        model = network()
        wrap(model[0])
        save(f"{name}.start", model.state_dict())
        train(name, model, [torch.optim.SGD(model.parameters(), lr=0.2)])
        saved[f"{name}.output"] = model.eval()(x).detach()


def muon(start):
    settings = {
        "plain": {},
        "matched": {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"},
    }
    # PyTorch orthogonalizes in bfloat16. The exact runs have its code do that in float64.
    for precision, dtype in [("rounded", torch.bfloat16), ("exact", torch.float64)]:
        for name, options in settings.items():
            model = network()
            model.load_state_dict(start)
            optimizers = [
                torch.optim.Muon(
                    [p for p in model.parameters() if p.ndim == 2], lr=0.02, **options
                ),
                torch.optim.AdamW(
                    [p for p in model.parameters() if p.ndim < 2],
                    lr=0.02,
                    weight_decay=0.1,
                ),
            ]
            with mock.patch.object(torch, "bfloat16", dtype):
                train(f"muon.{name}.{precision}", model, optimizers)
            save_vector(f"muon.{name}.{precision}", model)


def lbfgs(name, model, loss, steps, **options):
    """Saves the loss at each point that it tries."""
    optimizer, losses = torch.optim.LBFGS(model.parameters(), **options), []

    def closure():
        optimizer.zero_grad()
        losses.append(loss(model))
        losses[-1].backward()
        return losses[-1]

    for _ in range(steps):
        optimizer.step(closure)
    saved[f"lbfgs.{name}.losses"] = torch.stack(losses).detach()
    save_vector(f"lbfgs.{name}", model)


def rosenbrock(point):
    a, b = point[0]
    return (1 - a) ** 2 + 100 * (b - a**2) ** 2


save("data", {"0": x, "1": y})
start = network().state_dict()
save("start", start)
lora()
norms()
muon(start)
for name, search, lr in [("wolfe", "strong_wolfe", 1), ("fixed", None, 0.3)]:
    model = network()
    model.load_state_dict(start)
    lbfgs(
        name,
        model,
        loss_of,
        3,
        lr=lr,
        max_iter=6,
        history_size=4,
        line_search_fn=search,
    )
for name, lr in [("long", 30), ("short", 0.01)]:
    point = nn.ParameterList([torch.tensor([-1.2, 1.0])])
    lbfgs(
        name,
        point,
        rosenbrock,
        1,
        lr=lr,
        max_iter=10,
        max_eval=100,
        line_search_fn="strong_wolfe",
    )
save_file(saved, Path(__file__).parent / "pytorch.safetensors")
