//! The table that links `Const<N>` to its binary digits, so that the compiler can calculate.
//!
//! The set of sizes is part of the public API: listing one more would turn a `Big` result into a
//! `Const`, and break programs that name it.

const LARGEST: usize = 1 << 20;

/// `0..=1024`, and `m·2^k` up to `2^20` for `m ≤ 255`.
fn is_listed(size: usize) -> bool {
    size <= 1024 || (size <= LARGEST && size >> size.trailing_zeros() <= 255)
}

fn digits(size: usize) -> String {
    match size {
        0 => "End".to_string(),
        _ => format!("{}<{}>", ["Even", "Odd"][size % 2], digits(size / 2)),
    }
}

fn axis(size: usize) -> String {
    if is_listed(size) { format!("Const<{size}>") } else { format!("Big<{}>", digits(size)) }
}

pub fn impls() -> String {
    let row = |size: usize| {
        let (digits, twice, next) = (digits(size), axis(2 * size), axis(2 * size + 1));
        format!(
            "impl Listed for Const<{size}> {{ \
             type Digits = {digits}; type Twice = {twice}; type TwicePlusOne = {next}; }}\n"
        )
    };
    (0..=LARGEST).filter(|&size| is_listed(size)).map(row).collect()
}
