//! What the page calls. Only numbers cross the border, so no binding generator is needed: an array
//! is passed through an address in the module's memory.

#![cfg(target_arch = "wasm32")]

#[path = "../../common/digits.rs"]
#[allow(dead_code)] // this example has a network of its own
mod digits;
mod reader;
mod warp;

use reader::Reader;
use shapegrad::warnings::{Policy, set_policy};
use std::cell::{Cell, RefCell};

#[link(wasm_import_module = "page")]
unsafe extern "C" {
    /// Shows the message of a panic, which would otherwise be a bare "unreachable".
    safe fn show_panic(start: *const u8, len: usize);
}

thread_local! {
    static READER: RefCell<Option<Reader>> = const { RefCell::new(None) };
    static PIXELS: Cell<[f32; 64]> = const { Cell::new([0.0; 64]) };
    static PROBABILITIES: Cell<[f32; 10]> = const { Cell::new([0.0; 10]) };
}

fn with_reader<T>(work: impl FnOnce(&mut Reader) -> T) -> T {
    READER.with_borrow_mut(|reader| work(reader.as_mut().expect("`start` comes first")))
}

/// Makes a new network, which will train for `steps` steps.
#[unsafe(no_mangle)]
extern "C" fn start(seed: u32, steps: usize) {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.to_string();
        show_panic(message.as_ptr(), message.len());
    }));
    // A page has no standard error, so a warning would go unheard.
    set_policy(Policy::Panic);
    READER.set(Some(Reader::new(seed.into(), steps).unwrap()));
}

/// Trains on one batch, and returns its loss.
#[unsafe(no_mangle)]
extern "C" fn step() -> f32 {
    with_reader(Reader::step).unwrap()
}

/// The share of the test set that is read right.
#[unsafe(no_mangle)]
extern "C" fn accuracy() -> f32 {
    with_reader(|reader| reader.accuracy()).unwrap()
}

/// Where the page writes the 8×8 image for `add_style` and `read`.
#[unsafe(no_mangle)]
extern "C" fn pixels() -> *mut f32 {
    PIXELS.with(Cell::as_ptr).cast()
}

/// Adds that image to those that the network trains on, as a way to write `digit`.
#[unsafe(no_mangle)]
extern "C" fn add_style(digit: u8) {
    with_reader(|reader| reader.add_style(PIXELS.get(), digit));
}

/// Reads that image, and returns the address of the ten digits' probabilities.
#[unsafe(no_mangle)]
extern "C" fn read() -> *const f32 {
    PROBABILITIES.set(with_reader(|reader| reader.read(&PIXELS.get())).unwrap());
    PROBABILITIES.with(Cell::as_ptr).cast()
}
