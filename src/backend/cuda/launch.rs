//! Packs a kernel's arguments and queues it.

use super::compile::Kernel;
use super::gpu::{Gpu, State};
use super::library::Status;
use super::recording::Live;
use crate::array::Array;
use crate::error::{Error, OrPanic, Result};
use crate::shape::Walk;
use cudarc::driver::sys;
use std::ffi::c_void;
use std::ptr::{from_mut, null_mut, without_provenance_mut};

/// The threads in a block of a kernel that has a thread for each element.
pub const THREADS: usize = 256;

/// The arguments so far. Every kernel's are made of 8-byte words, so there is no padding.
pub struct Words<'a> {
    pub list: Vec<u64>,
    pub state: &'a mut State,
}

impl Words<'_> {
    pub fn push(&mut self, arguments: &[&dyn Argument]) {
        arguments.iter().for_each(|argument| argument.pack(self));
    }
}

pub trait Argument {
    fn pack(&self, words: &mut Words<'_>);
}

macro_rules! arguments {
    ($($(#[$doc:meta])* $Type:ty: |$x:ident, $words:ident| $word:expr;)*) => {$(
        $(#[$doc])*
        impl Argument for $Type {
            fn pack(&self, $words: &mut Words<'_>) {
                let $x = self;
                let word = $word;
                $words.list.push(word);
            }
        }
    )*};
}

arguments! {
    u64: |x, words| *x;
    i64: |x, words| *x as u64;
    usize: |x, words| *x as u64;
    bool: |x, words| u64::from(*x);
    f64: |x, words| x.to_bits();
    /// The address of its first element.
    Array: |x, words| words.state.address(x);
    /// Null if there is none.
    Option<Array>: |x, words| x.as_ref().map_or(0, |x| words.state.address(x));
    /// Where a graph's replays will find it, or null if no graph is being recorded.
    Live: |x, words| words.state.recording.as_mut().map_or(0, |recording| recording.enlist(*x));
}

impl<A: Argument, const N: usize> Argument for [A; N] {
    fn pack(&self, words: &mut Words<'_>) {
        self.iter().for_each(|argument| argument.pack(words));
    }
}

impl<A: Argument> Argument for Vec<A> {
    fn pack(&self, words: &mut Words<'_>) {
        self.iter().for_each(|argument| argument.pack(words));
    }
}

/// The kernels' `Walk`, which has at least one axis.
impl<const N: usize> Argument for Walk<N> {
    fn pack(&self, words: &mut Words<'_>) {
        words.push(&[&self.rank.max(1), &self.sizes]);
        (0..N).for_each(|layout| self.strides.map(|steps| steps[layout]).pack(words));
    }
}

/// Each launch trusts that `arguments` match the kernel's parameters, and describe memory inside
/// the arrays among them. The callers are all in this backend, beside the kernels.
impl Gpu {
    /// Queues `blocks` blocks of `threads` threads.
    pub(super) fn launch(
        &self,
        kernel: Kernel,
        [blocks, threads]: [usize; 2],
        arguments: &[&dyn Argument],
    ) {
        if blocks > 0 {
            self.try_launch(kernel, blocks, threads as u32, arguments).or_panic();
        }
    }

    /// A thread for each of `count` elements. The kernel's first parameter is that count.
    pub(super) fn launch_each(&self, kernel: Kernel, count: usize, arguments: &[&dyn Argument]) {
        let arguments = [&[&count as &dyn Argument], arguments].concat();
        self.launch(kernel, [count.div_ceil(THREADS), THREADS], &arguments);
    }

    /// A block for each row of `len` elements. The kernel's first parameter is that length.
    pub(super) fn launch_rows(
        &self,
        kernel: Kernel,
        [rows, len]: [usize; 2],
        arguments: &[&dyn Argument],
    ) {
        let arguments = [&[&len as &dyn Argument], arguments].concat();
        self.launch(kernel, [rows, (len / 8).next_power_of_two().clamp(32, 1024)], &arguments);
    }

    fn try_launch(
        &self,
        kernel: Kernel,
        blocks: usize,
        threads: u32,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let blocks = i32::try_from(blocks).map_err(|_| {
            Error::Device(format!(
                "{:?} needs {blocks} blocks, more than a GPU can launch",
                kernel.1
            ))
        })?;
        let mut state = self.enter()?;
        let function =
            self.with_room(&mut state, |state| state.functions.get(kernel, self.architecture))?;
        state.launches.kernels += 1;
        let mut words = Words { list: Vec::with_capacity(64), state: &mut state };
        words.push(arguments);
        let mut size = size_of_val(&words.list[..]);
        let mut extra: [*mut c_void; 5] = [
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT as usize),
            words.list.as_mut_ptr().cast(),
            without_provenance_mut(sys::CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT as usize),
            from_mut(&mut size).cast(),
            without_provenance_mut(sys::CU_LAUNCH_PARAM_END_AS_INT as usize),
        ];
        let stream = self.stream.0;
        let extra = extra.as_mut_ptr();
        // SAFETY: see the `impl`. The driver copies the words before it returns.
        let launch = || unsafe {
            sys::cuLaunchKernel(
                function,
                blocks as u32,
                1,
                1,
                threads,
                1,
                1,
                0,
                stream,
                null_mut(),
                extra,
            )
        };
        self.with_room(words.state, |_| launch().check("launch a kernel"))
    }
}
