//! What the instruction sets of four lanes share. They have no masked loads or stores.

use super::Simd;

pub trait Quad: Simd {
    /// `[a₀, b₀, a₁, b₁]` and `[a₂, b₂, a₃, b₃]`
    fn zip(self, a: Self::Register, b: Self::Register) -> [Self::Register; 2];
}

/// Implements the methods of `Simd` that move parts of registers, for a [`Quad`].
macro_rules! quad_methods {
    () => {
        #[inline(always)]
        unsafe fn load_first(self, from: *const f32, len: usize) -> Self::Register {
            // SAFETY: the caller's promise.
            let lane = |n: usize| if n < len { unsafe { *from.add(n) } } else { 0.0 };
            let lanes = [lane(0), lane(1), lane(2), lane(3)];
            // SAFETY: the array has four numbers.
            unsafe { self.load(lanes.as_ptr()) }
        }

        #[inline(always)]
        unsafe fn store_first(self, to: *mut f32, len: usize, a: Self::Register) {
            let mut lanes = [0.0; 4];
            // SAFETY: the array has four numbers, and the caller promises room for `len`.
            unsafe {
                self.store(lanes.as_mut_ptr(), a);
                for n in 0..4 {
                    if n < len {
                        *to.add(n) = lanes[n];
                    }
                }
            }
        }

        #[inline(always)]
        unsafe fn transpose8(
            self,
            from: *const f32,
            from_stride: usize,
            to: *mut f32,
            to_stride: usize,
        ) {
            for (row, column) in [(0, 0), (0, 4), (4, 0), (4, 4)] {
                // SAFETY: the caller's promise; this is a quarter of each block.
                unsafe {
                    let from = from.add(row * from_stride + column);
                    let to = to.add(column * to_stride + row);
                    let even = self.zip(self.load(from), self.load(from.add(2 * from_stride)));
                    let from = from.add(from_stride);
                    let odd = self.zip(self.load(from), self.load(from.add(2 * from_stride)));
                    for half in 0..2 {
                        let [first, second] = self.zip(even[half], odd[half]);
                        self.store(to.add(2 * half * to_stride), first);
                        self.store(to.add((2 * half + 1) * to_stride), second);
                    }
                }
            }
        }
    };
}
pub(super) use quad_methods;
