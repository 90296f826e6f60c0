//! Files, batches and values report memory that is refused. An abort would end the child process.
#![cfg(target_os = "linux")]

use super::*;
use common::Outcome;
use common::child::{assert_passed, child_path, rerun};
use std::io::Write;
use std::path::Path;

const MB: usize = 1 << 20;

/// Runs `body` in a process that may take about 500 MB more than it starts with, and gives it a
/// folder.
fn short_of_memory(body: impl FnOnce(&Path) -> Outcome) -> Outcome {
    if let Some(folder) = child_path() {
        return body(&folder);
    }
    let limit = "ulimit -c 0; ulimit -v 600000; export MALLOC_ARENA_MAX=1 RAYON_NUM_THREADS=1";
    assert_passed(rerun(tempfile::tempdir()?.path(), Some(limit))?);
    Ok(())
}

fn bytes(count: usize) -> Result<Tensor<(usize,), u8>, Error> {
    Cpu::default().ones_shaped((count,))
}

#[track_caller]
fn assert_refused<T>(result: Result<T, Error>) {
    let error = result.err();
    assert!(matches!(error, Some(Error::Allocation(_))), "{error:?}");
}

#[test]
fn saving_to_bytes() -> Outcome {
    short_of_memory(|_| {
        let x = bytes(384 * MB)?;
        assert_refused(x.save_bytes());
        assert!(x.slice::<0>(..100 * MB).save_bytes()?.len() > 100 * MB);
        Ok(())
    })
}

#[test]
fn inflating_a_file() -> Outcome {
    short_of_memory(|folder| {
        let gzip = |bytes: &[u8]| {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(bytes).and_then(|()| encoder.finish())
        };
        // A header for 2³⁰ bytes, and then each megabyte as a member of its own.
        let (header, data) = (gzip(&[0, 0, 8, 1, 64, 0, 0, 0])?, gzip(&vec![0; MB])?.repeat(1024));
        std::fs::write(folder.join("large.gz"), [header, data].concat())?;
        assert_refused(load_idx::<(usize,), u8, _>(&Cpu::default(), folder.join("large.gz")));
        Ok(())
    })
}

#[test]
fn resuming_from_a_huge_metrics_file() -> Outcome {
    short_of_memory(|folder| {
        let path = folder.join("metrics.csv");
        std::fs::File::create(&path)?.set_len(1 << 30)?;
        assert_refused(Monitor::resumed(2, 1).metrics_file(&path));
        assert_eq!(path.metadata()?.len(), 1 << 30);
        Ok(())
    })
}

#[test]
fn the_elements_and_items_of_a_value() -> Outcome {
    short_of_memory(|_| {
        let value = Value::from(bytes(224 * MB)?);
        assert_refused(value.to_vec::<i16>());
        assert_eq!(value.to_vec::<u8>()?.len(), 224 * MB);
        assert_refused((0..1i64 << 40).collect::<Value>().into_result());
        Ok(())
    })
}

#[cfg(feature = "serde")]
#[test]
fn deserializing_a_value() -> Outcome {
    use std::io::Read;
    short_of_memory(|_| {
        let (_held, numbers) = (bytes(400 * MB)?, b"1,".repeat(20 * MB));
        let text = br#"{"i64": [[1], ["#.chain(&numbers[..]);
        let error = serde_json::from_reader::<_, Value>(text).unwrap_err();
        assert!(error.to_string().contains("cannot allocate"), "{error}");
        Ok(())
    })
}

#[test]
fn the_indices_of_subsets_and_batches() -> Outcome {
    short_of_memory(|_| {
        let samples = |count: usize| Cpu::default().tensor(1u8).broadcast_shaped((count,));
        assert_refused(samples(1 << 40).subset(0..1 << 40));
        assert_refused(samples(1 << 40).subset((0..1 << 40).filter(|n| n % 2 == 0)));
        assert_refused(samples(40 * MB).random_split(0.5, 1));
        assert_refused(Batches::new(samples(1 << 40), 1 << 39)?.next().unwrap());
        assert_refused(
            Batches::new(samples(40 * MB).subset(0..40 * MB)?, 20 * MB)?.next().unwrap(),
        );

        let wide = Cpu::default().tensor(1u8).broadcast_shaped((4usize, 1usize << 40));
        assert_fails(&["cannot allocate"], Batches::new(wide, 2)?.next().unwrap());
        Ok(())
    })
}

/// In each, a kernel's working memory has a length just past 2⁶⁴, which would wrap to a few numbers.
#[test]
fn working_memory_whose_size_overflows() {
    let dev = Cpu::default();
    let one: Tensor<(One, One, One, One)> = dev.ones();
    let keys = one.clone().broadcast_shaped((One, One, (1usize << 60) + 1, One));
    assert_panics(&["cannot allocate"], || attention(one, keys.clone(), keys));

    let x: Tensor<Rank4<1, 4, 2, 2>> = dev.ones();
    let weight: Tensor<Rank4<4, 1, 2, 2>> = dev.ones();
    let window = Window::new(2).stride(1).dilation((1 << 31) - 2).padding((1 << 30) - 1);
    assert_panics(&["cannot allocate"], || {
        x.conv_transpose(weight, None, window.square(), (0, 0), 1)
    });
}
