"""What transformers and timm compute, for the opt-in tests in peers.rs."""

import json
import sys

import torch


def text(model_id, prompt, count):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model_id)
    model = AutoModelForCausalLM.from_pretrained(model_id, dtype=torch.float32)
    inputs = tokenizer(prompt, return_tensors="pt")
    ids = model.generate(**inputs, max_new_tokens=int(count), do_sample=False)[0].tolist()
    shown = ids[:-1] if ids[-1] == model.config.eos_token_id else ids
    length = inputs.input_ids.shape[1]
    whole = tokenizer.decode(shown, clean_up_tokenization_spaces=False)
    return {"prompt": ids[:length], "new": ids[length:], "text": whole}


def image(model_id, path, other_settings, output):
    import timm
    from PIL import Image
    from safetensors.torch import save_file

    model = timm.create_model(f"hf-hub:{model_id}", pretrained=True).eval()
    tensors = {}
    for n, settings in enumerate([model.pretrained_cfg, *json.loads(other_settings)]):
        prepare = timm.data.create_transform(**timm.data.resolve_data_config(None, settings))
        tensors[f"0.{n}"] = prepare(Image.open(path).convert("RGB")).contiguous()
    save_file({**tensors, "1": model(tensors["0.0"][None])[0]}, output)


with torch.no_grad():
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
