"""What transformers and timm compute, for the opt-in tests in models.rs."""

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
    print(json.dumps({"prompt": ids[:length], "new": ids[length:], "text": whole}))


def image(model_id, path, output):
    import timm
    from PIL import Image
    from safetensors.torch import save_file

    model = timm.create_model(f"hf-hub:{model_id}", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    x = prepare(Image.open(path).convert("RGB"))
    save_file({"0": x.contiguous(), "1": model(x[None])}, output)


with torch.no_grad():
    {"text": text, "image": image}[sys.argv[1]](*sys.argv[2:])
