//! The CPU backend when memory is short or has been plentiful. Each test has a process to itself.

#![cfg(target_os = "linux")]

mod common;

use common::{assert_panics, child};
use shapegrad::prelude::*;
use std::io::Write;

const MB: usize = 1 << 20;

/// Runs `body` alone in a new process, which has 600 MB of address space.
fn in_600_mb(body: impl FnOnce()) {
    if child::child_path().is_some() {
        return body();
    }
    let shell = "ulimit -c 0; ulimit -v 600000; export MALLOC_ARENA_MAX=1 RAYON_NUM_THREADS=1 RUST_BACKTRACE=0";
    child::assert_passed(child::rerun(".".as_ref(), Some(shell)).unwrap());
}

fn resident_megabytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with("VmRSS")).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() / 1024
}

fn ones<E: Element>(count: usize) -> Result<Tensor<(usize,), E>, Error> {
    Cpu::default().ones_shaped((count,))
}

/// Blocks of `size` bytes, until the system has no more.
fn exhaust(size: usize) -> Vec<Tensor<(usize,), u8>> {
    std::iter::from_fn(|| ones(size).ok()).collect()
}

#[test]
fn idle_blocks_are_given_back_before_an_allocation_fails() {
    in_600_mb(|| {
        drop(exhaust(32 * MB));
        // A smaller batch, after running out of memory.
        assert!(exhaust(8 * MB).len() > 40);
    });
}

#[test]
fn idle_blocks_are_given_back_before_a_kernels_list_is_refused() {
    in_600_mb(|| {
        let x = ones::<u8>(4 * MB).unwrap();
        let positions = ones::<i64>(4 * MB).unwrap();
        drop((exhaust(8 * MB), positions));
        // The positions find an idle block, and the keys need 64 MB more.
        assert_eq!(x.sort::<0>().1.get([5]), 5);
    });
}

#[test]
fn idle_blocks_are_given_back_before_a_vector_is_refused() {
    in_600_mb(|| {
        let x = ones::<u8>(64 * MB).unwrap();
        drop(exhaust(8 * MB));
        assert!(x.save_bytes().unwrap().len() > 64 * MB);
        drop(exhaust(8 * MB));
        assert_eq!(x.to_vec().len(), 64 * MB);
    });
}

#[test]
fn idle_blocks_are_given_back_before_inflating_a_file_is_refused() {
    in_600_mb(|| {
        let gzip = |bytes: &[u8]| {
            let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
            encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
        };
        // A header for 2²⁶ bytes, and then each megabyte as a member of its own.
        let members = [gzip(&[0, 0, 8, 1, 4, 0, 0, 0]), gzip(&vec![1; MB]).repeat(64)];
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, members.concat()).unwrap();
        let mut blocks = exhaust(8 * MB);
        // Some room is left, so that the refusal comes part of the way through.
        blocks.truncate(blocks.len() - 2);
        Cpu::default().release_memory().unwrap();
        drop(blocks);
        let x = load_idx::<(usize,), u8, _>(&Cpu::default(), &file).unwrap();
        assert_eq!((x.shape().0, x.min().item()), (64 * MB, 1));
    });
}

#[test]
fn a_spike_of_memory_is_given_back() {
    in_600_mb(|| {
        drop([100 * MB; 3].map(|size| ones::<u8>(size).unwrap()));
        assert!(resident_megabytes() > 300);
        (0..100_000).for_each(|_| drop(ones::<u8>(4096)));
        assert!(resident_megabytes() < 50, "{} MB are resident", resident_megabytes());
    });
}

#[test]
fn release_memory_gives_back_idle_blocks_and_leaves_live_ones() {
    in_600_mb(|| {
        // So small that the system's allocator takes them from its heap, under the one that stays.
        let idle: Vec<_> = (0..4000).map(|_| ones::<u8>(50_000).unwrap()).collect();
        let live = ones::<i32>(10_000).unwrap();
        drop(idle);
        assert!(resident_megabytes() > 190);
        Cpu::default().release_memory().unwrap();
        assert!(resident_megabytes() < 50, "{} MB are resident", resident_megabytes());
        assert_eq!(live.sum().item(), 10_000);
    });
}

#[test]
fn bytes_are_not_widened_all_at_once() {
    in_600_mb(|| {
        let count = 72 * MB;
        let x = ones::<u8>(count).unwrap();
        assert_eq!(x.clone().max().item(), 1);
        assert!(x.clone().gt(0u8).all().item());
        assert_eq!(x.clone().argmax::<0>().item(), 0);
        assert_eq!(x.clone().cumsum::<0>().get([count - 2]), 255);
        assert_eq!(x.clone().topk::<0, 2>().1.to_vec(), [0, 1]);
        assert_eq!(x.reshape_shaped((2, count / 2)).sum_axis::<0>().get([7]), 2);
        let certain = Distribution::Bernoulli(1.0);
        assert!(Cpu::default().sample_shaped::<_, bool>((count,), certain).unwrap().get([7]));
    });
}

#[test]
fn a_sort_reports_refused_memory() {
    in_600_mb(|| {
        let x = ones::<f32>(40 * MB).unwrap();
        assert_panics(&["cannot allocate", "working memory"], || x.sort::<0>());
    });
}

#[test]
fn a_max_pool_reports_refused_memory() {
    in_600_mb(|| {
        let x = Cpu::default().ones::<Rank4<1, 1, 1024, 1024>, f32>();
        assert_panics(&["cannot allocate", "working memory"], || {
            x.max_pool(Window::new(9).square())
        });
    });
}

#[test]
fn an_average_pool_and_its_gradient_report_refused_memory() {
    in_600_mb(|| {
        let x = Cpu::default().ones::<Rank4<1, 1, 1, 65536>, f32>();
        let window = |width| (Window::new(1), Window::new(width).stride(1));
        assert_panics(&["cannot allocate"], || x.clone().avg_pool(window(1024)));
        // Its terms take 256 MB, and the gradient's take as much again.
        let y = x.trace().avg_pool(window(256)).sum();
        let _held = ones::<u8>(128 * MB).unwrap();
        assert_panics(&["cannot allocate"], || y.backward());
    });
}

#[test]
fn a_convolution_reports_refused_memory() {
    in_600_mb(|| {
        let dev = Cpu::default();
        let x = dev.ones_shaped::<_, f32>((1usize, 1usize, 1usize, 28 * MB)).unwrap();
        let weight = dev.ones_shaped((1usize, 1usize, 1usize, 2usize)).unwrap();
        let window = (Window::new(1), Window::new(2));
        assert_panics(&["cannot allocate", "working memory"], || x.conv(weight, None, window, 1));
    });
}
