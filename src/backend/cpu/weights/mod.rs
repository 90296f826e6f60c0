//! The memory of a weight that will never change, and so can be kept as the kernels want it.
//!
//! To the rest of the crate, an array over a [`Weight`] is an ordinary array that is never unique. The
//! products, the convolutions and the lookup ask it for a packed form, which is made once for all
//! sizes and threads. When one form holds every element, the plain elements are dropped. Any other
//! kernel gets them back, unpacked, and from then on both are kept.

mod int8;
mod product;
mod quantize;

pub use product::{PackedMatrix, gather, matmul};

use super::memory;
use crate::array::{Array, Memory, Place};
use crate::backend::observer::observe;
use crate::element::DType;
use crate::kernel::Op;
use crate::shape::{Dims, Layout};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

/// A weight keeps no more forms of one kind, though it be sliced anew for each size of input.
const MOST_FORMS: usize = 16;

/// How a weight is kept for products.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    Floats,
    Int8,
}

pub struct Weight {
    len: usize,
    dtype: DType,
    packing: Packing,
    forms: Mutex<Forms>,
    /// The elements, once a kernel has read them as they are.
    plain: OnceLock<Array>,
}

#[derive(Default)]
struct Forms {
    /// The elements, until one of the `matrices` has them all.
    elements: Option<Array>,
    matrices: Vec<(Layout, Arc<PackedMatrix>)>,
    /// What kernels have worked out for themselves, by their own keys.
    derived: Vec<(Vec<usize>, Array)>,
}

impl Memory for Weight {
    fn size(&self) -> usize {
        self.len * self.dtype.size()
    }
}

/// An array like `x` over a [`Weight`], if the kernels would gain by that.
pub fn hold(x: &Array, packing: Packing) -> Option<Array> {
    let suits = match packing {
        Packing::Floats => x.dtype() == DType::F32,
        Packing::Int8 => x.dtype().is_float(),
    };
    if !suits || x.place() != Place::Cpu || x.rank() < 2 || x.count() == 0 {
        return None;
    }
    let (layout, dtype) = (x.layout().packed(), x.dtype());
    let mut elements = match x.is_weight() {
        true => x.weight().elements(&x.weight().forms()).view(*x.layout()),
        false => x.clone(),
    };
    if !elements.layout().is_packed() || elements.layout().offset > 0 {
        elements = Op::Copy { layout, dtype }.run([elements.into()]);
    }
    let forms = Mutex::new(Forms { elements: Some(elements), ..Forms::default() });
    let weight = Weight { len: x.count(), dtype, packing, forms, plain: OnceLock::new() };
    Some(Array::of_weight(Arc::new(weight), layout, dtype))
}

/// Packs now the matrix `x`, from [`hold`], whose rows are the outputs of a product or of a lookup.
pub fn pack_rows(x: &Array) {
    x.weight().matrix(&x.layout().transposed(0, 1));
}

impl Array {
    /// The memory of an array that [is a weight](Array::is_weight).
    pub(in crate::backend) fn weight(&self) -> &Weight {
        self.memory()
    }
}

impl Weight {
    fn forms(&self) -> MutexGuard<'_, Forms> {
        self.forms.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An ordinary array whose buffer has each element where this one's layouts expect it.
    fn elements(&self, forms: &Forms) -> Array {
        if let Some(elements) = forms.elements.as_ref().or(self.plain.get()) {
            return elements.clone();
        }
        let whole = forms.matrices.iter().find(|(layout, _)| self.is_all(layout));
        let (layout, matrix) = whole.expect("the elements are dropped only for such a one");
        let mut elements = memory::empty(Layout::contiguous(Dims::new(&[self.len])), self.dtype);
        let columns = matrix.columns(layout.dims[1], &|column| column);
        observe(None, || elements.write(layout.transposed(0, 1), columns));
        elements
    }

    fn is_all(&self, layout: &Layout) -> bool {
        layout.dims.count() == self.len && layout.is_packed()
    }

    #[cold]
    pub(super) fn plain(&self) -> &Array {
        self.plain.get_or_init(|| self.elements(&self.forms()))
    }

    /// The right operand of a product, which lies at `layout`.
    pub(super) fn matrix(&self, layout: &Layout) -> Arc<PackedMatrix> {
        let mut forms = self.forms();
        if let Some(matrix) = forms.find(layout) {
            return matrix;
        }
        let matrix = Arc::new(PackedMatrix::new(self.elements(&forms).view(*layout), self.packing));
        if forms.matrices.len() < MOST_FORMS {
            forms.matrices.push((*layout, Arc::clone(&matrix)));
            forms.elements.take_if(|_| self.is_all(layout));
        }
        matrix
    }

    /// What `make` gives, which is called only the first time for each `key`.
    pub(super) fn derived(&self, key: Vec<usize>, make: impl FnOnce() -> Array) -> Array {
        let find = |forms: &Forms| {
            forms.derived.iter().find(|(known, _)| *known == key).map(|(_, array)| array.clone())
        };
        if let Some(array) = find(&self.forms()) {
            return array;
        }
        // `make` reads the elements, so it runs without the lock, and another thread may come first.
        let (array, mut forms) = (make(), self.forms());
        let first = find(&forms);
        if first.is_none() && forms.derived.len() < MOST_FORMS {
            forms.derived.push((key, array.clone()));
        }
        first.unwrap_or(array)
    }
}

impl Forms {
    fn find(&self, layout: &Layout) -> Option<Arc<PackedMatrix>> {
        let is_it = |known: &Layout| known.offset == layout.offset && known.steps_like(layout);
        self.matrices.iter().find(|(known, _)| is_it(known)).map(|(_, matrix)| Arc::clone(matrix))
    }
}
