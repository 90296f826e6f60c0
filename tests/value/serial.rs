//! serde, through JSON.

use crate::{floats, list, nested, ones};
use serde_json::{from_str, from_value, json, to_string, to_value};
use shapegrad::prelude::*;

#[test]
fn every_kind_comes_back() {
    let numbers = floats([0.1, f32::NAN, f32::NEG_INFINITY]);
    assert_eq!(to_string(&numbers).unwrap(), r#"{"f32":[[3],[0.1,"NaN","-inf"]]}"#);
    let (half, long) = (numbers.cast::<bf16>(), Value::from(vec![i64::MIN, i64::MAX]));
    let ragged = list([numbers, list([half, long, true.into(), Value::default()]), ones(&[0, 2])]);
    for value in [ragged, 0.25.into(), Value::from(vec![255u8]), Value::error("mine")] {
        let back: Value = from_str(&to_string(&value).unwrap()).unwrap();
        assert_eq!(format!("{back:?}"), format!("{value:?}"));
    }
}

#[test]
fn bad_data_is_refused() {
    for (text, cause) in [
        (r#"{"f32": [[2, 3], [1]]}"#, "6 elements, but 1"),
        (r#"{"f32": [[1000000000, 1000000000], []]}"#, "but 0"),
        (r#"{"f32": [[4294967296, 4294967296], []]}"#, "overflows"),
        (r#"{"bool": [[1, 1, 1, 1, 1, 1, 1, 1, 1], [true]]}"#, "8 axes"),
        (r#"{"u8": [[1], [256]]}"#, "256 is out of range for u8"),
        (r#"{"f32": [[1], ["many"]]}"#, "many"),
        (r#"{"u64": [[], [1]]}"#, "unknown variant"),
    ] {
        let message = from_str::<Value>(text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

/// Through `serde_json::Value`, since the text parser has a lower limit of its own.
#[test]
fn nesting_past_the_limit_is_refused() {
    let deepest = to_value(nested(128)).unwrap();
    assert_eq!(from_value::<Value>(deepest.clone()).unwrap().num_tensors(), 1);
    let message = from_value::<Value>(json!({ "list": [deepest] })).unwrap_err().to_string();
    assert!(message.contains("128"), "{message}");
}
