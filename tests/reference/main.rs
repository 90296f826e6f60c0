//! Replays PyTorch's answers on the CPU. README.md describes the cases.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/erased.rs"]
mod erased;
mod suite;

use common::on_each_instruction_set;
use shapegrad::prelude::*;

type Dev = Cpu;

fn device() -> Dev {
    Cpu::default()
}

macro_rules! tests {
    ($($name:ident $Type:ident;)*) => {$(
        #[test]
        fn $name() {
            on_each_instruction_set(stringify!($name), suite::replay_all::<$Type>);
        }
    )*};
}

tests! {
    cases_in_f64 f64;
    cases_in_f32 f32;
    cases_in_f16 f16;
    cases_in_bf16 bf16;
}

#[test]
fn the_replay_can_fail() {
    let square = r#"{"op": "square", "args": {}, "wrt": [0],
        "inputs": [{"kind": "float", "shape": [], "data": [3]}],
        "output": {"kind": "float", "shape": [], "data": [9]},
        "cotangent": {"kind": "float", "shape": [], "data": [1]},
        "grads": [{"kind": "float", "shape": [], "data": [6]}],
        "directions": [{"kind": "float", "shape": [], "data": [1]}],
        "second": [{"kind": "float", "shape": [], "data": [2]}]}"#;
    assert_eq!(suite::replay::<f32>(square), Ok(suite::Replayed { tensor: 1, value: 1 }));
    for (right, wrong, fault) in [
        ("square", "cube", "unknown op"),
        ("[9]", "[9.01]", "output"),
        (r#"[], "data": [9]"#, r#"[1], "data": [9]"#, "shape"),
        ("[6]", "[6.01]", "gradient"),
        ("[2]", "[2.01]", "second"),
    ] {
        let message = suite::replay::<f32>(&square.replace(right, wrong)).unwrap_err();
        assert!(message.contains(fault), "{message}");
    }
}

#[test]
fn a_half_type_may_not_miss_a_small_gradient() {
    // The gradient is 0, and the case claims 0.01.
    let square = r#"{"op": "square", "args": {}, "wrt": [0],
        "inputs": [{"kind": "float", "shape": [], "data": [0]}],
        "output": {"kind": "float", "shape": [], "data": [0]},
        "cotangent": {"kind": "float", "shape": [], "data": [1]},
        "grads": [{"kind": "float", "shape": [], "data": [0.01]}]}"#;
    for replay in [suite::replay::<f16>, suite::replay::<bf16>] {
        assert!(replay(square).unwrap_err().contains("gradient"));
    }
}
