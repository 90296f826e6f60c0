//! One table of every differentiable op and layer, and the checks that each row gets on the CPU.
//!
//! `SHAPEGRAD_OP=conv cargo test --test op_table` checks only the rows whose name has `conv`.

#[path = "../common/mod.rs"]
mod common;
#[path = "../common/erased.rs"]
mod erased;
mod suite;
mod transforms;

use common::{on_each_instruction_set, on_threads};
use shapegrad::prelude::*;

type Dev = Cpu;

fn device() -> Dev {
    Cpu::default()
}

#[test]
fn gradients_agree_with_differences() {
    suite::gradients_agree_with_differences();
}

#[test]
fn second_derivatives_agree_with_differences() {
    suite::second_derivatives_agree_with_differences();
}

#[test]
fn gradients_of_several_uses_add_up() {
    suite::gradients_of_several_uses_add_up();
}

#[test]
fn jvp_agrees_with_vjp() {
    suite::jvp_agrees_with_vjp();
}

#[test]
fn f32_agrees_with_f64_in_every_layout() {
    let name = "f32_agrees_with_f64_in_every_layout";
    on_each_instruction_set(name, suite::f32_agrees_with_f64_in_every_layout);
}

#[test]
fn vmap_equals_a_loop() {
    suite::vmap_equals_a_loop(&suite::MAPPED);
}

#[test]
fn compiled_steps_have_the_same_bits() {
    on_each_instruction_set("compiled_steps_have_the_same_bits", || {
        for threads in 1..=3 {
            on_threads(threads, || suite::compiled_steps_have_the_same_bits(&suite::COMPILED));
        }
    });
}
