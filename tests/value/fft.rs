//! The edges of the Fourier transforms. The reference cases have their values.

use crate::common::{assert_close, on_threads};
use crate::{assert_carries, floats, list, ones};
use shapegrad::fft::{StftOptions, hann_window, irfft, rfft};
use shapegrad::prelude::*;

#[test]
fn bad_sizes_name_their_cause() {
    let signal = || ones(&[2, 4]);
    assert_carries(&["fft", "length 0"], ones(&[2, 0]).fft(ones(&[2, 0])).0);
    assert_carries(&["rfft2", "length 0"], ones(&[0, 4]).rfft2().1);
    assert_carries(&["rfft2", "rank of 2", "[4]"], ones(&[4]).rfft2().0);
    assert_carries(&["ifft", "[2, 4]", "imaginary part [4]"], signal().ifft(ones(&[4])).0);
    assert_carries(&["irfft", "length 8 has 5", "4 are given"], signal().irfft(signal(), 8));
    let stft = |window, options| signal().stft(ones(&[window]), options).0;
    assert_carries(&["stft", "hop is 0"], stft(2, StftOptions::new(0)));
    assert_carries(&["stft", "window 0 long"], stft(0, StftOptions::new(1)));
    assert_carries(&["stft", "at least 5", "has 4"], stft(8, StftOptions::new(1)));
    assert_carries(&["stft", "at least 5", "has 4"], stft(5, StftOptions::new(1).center(false)));
    assert_eq!(stft(4, StftOptions::new(usize::MAX)).dims(), Some(&[2, 3, 1][..]));
}

#[test]
fn a_nan_stays_in_its_signal() -> Result<(), Error> {
    let x = floats([1.0, f32::NAN, 3.0, 4.0, 1.0, 2.0, 3.0, 4.0]).reshape(&[2, 4]);
    let (re, im) = x.rfft();
    let back = re.irfft(im, 4).to_vec::<f32>()?;
    assert!(back[..4].iter().all(|x| x.is_nan()), "{back:?}");
    assert_eq!(back[4..], [1.0, 2.0, 3.0, 4.0]);
    Ok(())
}

#[test]
fn a_list_gives_a_list_of_each_part() -> Result<(), Error> {
    let (re, im) = list([vec![1i64, 2].into(), floats([0.0, 1.0, 0.0, 0.0])]).rfft();
    let parts =
        |list: Value| list.into_iter().map(|x| x.to_vec()).collect::<Result<Vec<Vec<f32>>, _>>();
    assert_eq!(parts(re)?, [vec![3.0, -1.0], vec![1.0, 0.0, -1.0]]);
    assert_eq!(parts(im)?, [vec![0.0, 0.0], vec![0.0, -1.0, 0.0]]);
    Ok(())
}

#[test]
fn static_lengths_go_there_and_back() {
    let window: Tensor<Rank1<4>> = hann_window(&Cpu::default(), Const);
    let spectrum: (Tensor<Rank1<3>>, _) = rfft(&window);
    assert_close(&irfft(spectrum, Const::<4>).array(), &[0.0, 0.5, 1.0, 0.5], 1e-7);
}

#[test]
fn the_bits_depend_neither_on_threads_nor_on_earlier_lengths() {
    let x = Value::from(Cpu::seeded(0).sample_normal::<Rank2<100, 360>, f32>());
    let spectrum = || x.clone().rfft().1.to_vec::<f32>().unwrap();
    let first = on_threads(1, spectrum);
    (1..=20).for_each(|len| drop(ones(&[len * 18]).rfft()));
    assert!(first == on_threads(3, spectrum));
}
