//! How much memory reading takes.

use super::*;
use common::child::{assert_passed, child_path, rerun};
use common::memory::{Counting, peak};

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// One tensor is the worst case, since no other's buffer can be used again. Each load has a
/// process of its own, where the pool has no idle buffer to lend.
#[test]
fn a_load_peaks_under_1_2_times_the_model() -> Outcome {
    type Square = Rank2<2048, 2048>;
    let dev = Cpu::default();
    if let Some(path) = child_path() {
        let weight: Tensor<Square, bf16> = dev.zeros();
        let mut model = (weight.tied(), weight);
        let transposed = path.ends_with("transposed");
        let options = Safetensors::new().transpose(move |_| transposed);
        let (result, bytes) = peak(|| options.load(&mut model, &path));
        result?;
        let ratio = bytes as f64 / (2 * 2048 * 2048) as f64;
        println!("{:?} peaks at {ratio:.3} times the model", path.file_name().unwrap());
        assert!((1.0..1.2).contains(&ratio));
        return Ok(());
    }
    let folder = tempfile::tempdir()?;
    let (half, full) = (dev.ones::<Square, bf16>(), dev.ones::<Square, f32>());
    let files: [(_, &dyn Params); 3] =
        [("same", &(&half, &half)), ("wider", &(&full, &full)), ("transposed", &(&full, &full))];
    for (name, saved) in files {
        saved.save(folder.path().join(name))?;
        assert_passed(rerun(&folder.path().join(name), None)?);
    }
    Ok(())
}
