"""What transformers and timm compute, for the opt-in tests in peers.rs."""

import json
import sys

import torch
from safetensors.torch import load_file, save_file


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

    model = timm.create_model(f"hf-hub:{model_id}", pretrained=True).eval()
    tensors = {}
    for n, settings in enumerate([model.pretrained_cfg, *json.loads(other_settings)]):
        prepare = timm.data.create_transform(**timm.data.resolve_data_config(None, settings))
        tensors[f"0.{n}"] = prepare(Image.open(path).convert("RGB")).contiguous()
    save_file({**tensors, "1": model(tensors["0.0"][None])[0]}, output)


def encode(model_id, texts, output):
    """Saves the vectors and the features. Returns how far the features are from those in f64."""
    from transformers import AutoModel, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(model_id)
    inputs = tokenizer(json.loads(texts), padding=True, return_tensors="pt")
    model = AutoModel.from_pretrained(model_id, dtype=torch.float32)
    features = model(**inputs).last_hidden_state
    mask = inputs.attention_mask[..., None]
    vectors = torch.nn.functional.normalize((features * mask).sum(1) / mask.sum(1))
    save_file({"0": vectors, "1": features}, output)
    return (model.double()(**inputs).last_hidden_state - features).abs().max().item()


def lora(base, before, after, merged, batches, output):
    """Trains from the adapters `before`, and runs those `after` and the `merged` model."""
    from peft import PeftModel
    from transformers import AutoModelForSequenceClassification as Classifier
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(merged)
    batches = [
        (tokenizer(texts, padding=True, return_tensors="pt"), torch.tensor(labels))
        for texts, labels in json.loads(batches)
    ]
    whole, report = Classifier.from_pretrained(merged, output_loading_info=True)
    assert not any(report.values()), report

    def adapted(folder):
        model = Classifier.from_pretrained(base, num_labels=whole.config.num_labels)
        return PeftModel.from_pretrained(model, folder, is_trainable=True)

    model, losses = adapted(before).train(), []
    adam = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=1e-3)
    for inputs, labels in batches:
        with torch.enable_grad():
            losses.append(model(**inputs, labels=labels).loss)
            losses[-1].backward()
        adam.step()
        adam.zero_grad()

    first = batches[0][0]
    results = [torch.stack(losses), adapted(after).eval()(**first).logits, whole(**first).logits]
    save_file({str(n): result for n, result in enumerate(results)}, output)
    return list(whole.config.id2label.values())


def listen(model_id, path, output):
    """Saves the spectrogram of a WAV file at 16 kHz, and returns the tokens of its text."""
    import soundfile
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    samples, rate = soundfile.read(path, dtype="float32")
    processor = WhisperProcessor.from_pretrained(model_id)
    features = processor(samples, sampling_rate=rate, return_tensors="pt").input_features
    save_file({"0": features[0].contiguous()}, output)
    model = WhisperForConditionalGeneration.from_pretrained(model_id, dtype=torch.float32)
    ids = model.generate(features, task="transcribe")[0].tolist()
    return [n for n in ids if n not in processor.tokenizer.all_special_ids]


def run_onnx(path, inputs, output):
    """The tensor `2.0` of the file `inputs` is the first input of the third case."""
    import onnx
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    tensors, results = load_file(inputs), {}
    for case in {name.split(".")[0] for name in tensors}:
        feed = {x.name: tensors[f"{case}.{n}"].numpy() for n, x in enumerate(session.get_inputs())}
        results[case] = torch.from_numpy(session.run(None, feed)[0])
    save_file(results, output)


with torch.no_grad():
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
