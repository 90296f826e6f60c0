//! The output of a test program on WebAssembly, where `println!` goes nowhere. The other side is
//! `tests/cross/run-wasm.mjs`.

#![allow(unsafe_code)] // an import and an export

#[link(wasm_import_module = "host")]
unsafe extern "C" {
    safe fn print_line(start: *const u8, len: usize);
}

pub fn print(line: &str) {
    print_line(line.as_ptr(), line.len());
}

/// The host calls this before `main`.
#[unsafe(no_mangle)]
extern "C" fn print_panics() {
    std::panic::set_hook(Box::new(|panic| print(&panic.to_string())));
}
