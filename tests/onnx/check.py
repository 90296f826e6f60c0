"""Holds each file in a list of cases to onnx.checker, and runs it in ONNX Runtime.

A case has a `name`, a `path` and `runs`. A run whose `outputs` are null must fail. A case may also have:

    signature     each input and output, as `name: size, size`
    initializers  names that the file must have, each once
    operators     operators that it must use
    external      whether tensors lie in a second file
    tolerance     for another float type than f32, in place of 1e-4
"""

# ONNX Runtime's errors have no common base.
# ruff: noqa: BLE001

import json
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime


def array(tensor):
    return np.array(tensor["values"].split(), dtype=np.float64).reshape(tensor["dims"])


def sizes(value):
    return [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]


def check_facts(case, graph):
    values = [*graph.input, *graph.output]
    signature = [f"{value.name}: {', '.join(map(str, sizes(value)))}" for value in values]
    assert case.get("signature", signature) == signature, signature
    names = [tensor.name for tensor in graph.initializer if not tensor.name.startswith("/")]
    assert sorted(case.get("initializers", names)) == sorted(names), names
    operators = {node.op_type for node in graph.node}
    assert operators >= set(case.get("operators", [])), operators
    external = any(tensor.data_location == tensor.EXTERNAL for tensor in graph.initializer)
    assert external == case.get("external", False), f"external data: {external}"


def check_run(case, graph, session, run):
    """The largest difference, as a share of the largest expected number or of 1."""
    feed = {}
    for value, tensor in zip(graph.input, run["inputs"], strict=True):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
        feed[value.name] = array(tensor).astype(dtype)
    where = f"at {[x.shape for x in feed.values()]}"
    try:
        results = session.run(None, feed)
    except Exception as error:
        assert run["outputs"] is None, f"{where}: {error}"
        return 0.0
    assert run["outputs"] is not None, f"{where}: it runs, where the function fails"

    worst = 0.0
    for value, found, tensor in zip(graph.output, results, run["outputs"], strict=True):
        found, expected = found.astype(np.float64), array(tensor)
        assert found.shape == expected.shape, f"{where}: {found.shape}, not {expected.shape}"
        declared = zip(sizes(value), found.shape, strict=True)
        assert all(isinstance(a, str) or a == b for a, b in declared), f"{where}: {sizes(value)}"
        finite = np.isfinite(expected)
        assert np.array_equal(found[~finite], expected[~finite], equal_nan=True), where
        scale = np.abs(expected[finite]).max(initial=1.0)
        difference = np.abs(found[finite] - expected[finite]).max(initial=0.0) / scale
        assert difference <= case.get("tolerance", 1e-4), f"{where}: off by {difference:.2g}"
        worst = max(worst, difference)
    return worst


def check(case):
    onnx.checker.check_model(case["path"], full_check=True)
    graph = onnx.load(case["path"], load_external_data=False).graph
    check_facts(case, graph)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(case["path"], options, ["CPUExecutionProvider"])
    assert any(run["outputs"] for run in case["runs"]), "the function fails in every run"
    return max(check_run(case, graph, session, run) for run in case["runs"])


def main():
    cases = json.loads(Path(sys.argv[1]).read_text())
    faults, worst = 0, (0.0, "")
    for case in cases:
        try:
            difference = check(case)
        except Exception as error:
            faults += 1
            print(f"{case['name']}: {type(error).__name__}: {error}")
            continue
        if "tolerance" not in case:
            worst = max(worst, (difference, case["name"]))
    print(f"{len(cases)} files, {faults} faults; the worst is {worst[1]}, off by {worst[0]:.1e}")
    sys.exit(1 if faults or not cases else 0)


main()
