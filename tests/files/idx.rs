//! IDX, gzipped or not.

use super::*;
use flate2::{Compression, write::GzEncoder};
use std::io::Write;

pub fn idx(code: u8, dims: &[u32], data: &[u8]) -> Vec<u8> {
    let sizes = dims.iter().flat_map(|size| size.to_be_bytes());
    [0, 0, code, dims.len() as u8].into_iter().chain(sizes).chain(data.iter().copied()).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn idx_is_big_endian_and_may_be_gzipped() -> Outcome {
    let (dev, folder) = (Cpu::default(), tempfile::tempdir()?);
    let path = folder.path().join("numbers");
    let plain = idx(0x0b, &[2, 1], &[1, 2, 0xff, 0xfe]);
    for bytes in [gzip(&plain), [gzip(&plain[..7]), gzip(&plain[7..])].concat(), plain] {
        std::fs::write(&path, bytes)?;
        let x: Tensor<(usize, Const<1>), i16> = load_idx(&dev, &path)?;
        assert_eq!(x.to_vec(), [258, -2]);
        assert_fails(&["numbers", "i16", "f32"], load_idx::<Rank2<2, 1>, f32, _>(&dev, &path));
        assert_fails(&["numbers", "[2, 1]", "[2]"], load_idx::<Rank1<2>, i16, _>(&dev, &path));
    }
    std::fs::write(&path, "<html>")?;
    assert_fails(&["not an IDX file"], load_idx::<(), u8, _>(&dev, &path));
    Ok(())
}
