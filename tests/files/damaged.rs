//! Files that are cut short, lie, or have been changed at random.

use super::common::memory::peak;
use super::idx::{gzip, idx};
use super::*;
use rand::RngExt;
use std::fs;

/// More than any reader needs for a small file, and far less than the headers here claim.
const LITTLE: usize = 1 << 20;

type Reader = fn(&Path) -> Result<(), Error>;

fn read_safetensors(path: &Path) -> Result<(), Error> {
    Cpu::default().build::<(Linear<3, 3>, BatchNorm1d<3>, ReLU, Linear<3, 3>)>().load(path)
}

fn read_idx(path: &Path) -> Result<(), Error> {
    load_idx::<(usize, usize), u8, _>(&Cpu::default(), path).map(drop)
}

#[track_caller]
fn assert_cheaply_refused(read: Reader, bytes: &[u8], words: &[&str]) {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let (result, used) = peak(|| read(file.path()));
    assert_fails(words, result);
    assert!(used < LITTLE, "{used} bytes");
}

/// Every truncation of `whole` is an error, and no mutation panics or takes much memory.
fn torment(read: Reader, path: &Path, whole: &[u8]) -> Outcome {
    fs::write(path, whole)?;
    read(path)?;
    for length in (0..whole.len()).step_by(whole.len().div_ceil(200)) {
        fs::write(path, &whole[..length])?;
        assert!(read(path).is_err(), "{length} of {} bytes were enough", whole.len());
    }
    let (mut rng, mut refused) = (Cpu::seeded(5).generator().rng(), 0);
    for _ in 0..1500 {
        let mut bytes = whole.to_vec();
        for _ in 0..rng.random_range(1..4) {
            let at = rng.random_range(0..bytes.len());
            match rng.random_range(0..6) {
                0 => bytes[at] ^= 1 << rng.random_range(0..8),
                1 => bytes[at] = rng.random(),
                2 => bytes[at] = b"0129-,:\"'([{\xff"[rng.random_range(0..13)],
                3 => bytes[at..].iter_mut().take(4).for_each(|byte| *byte = 0xff),
                4 => drop(bytes.splice(at..at, *b"4294967296")),
                _ => drop(bytes.remove(at)),
            }
        }
        fs::write(path, &bytes)?;
        let (result, used) = peak(|| read(path));
        assert!(used < LITTLE, "{used} bytes for {}", bytes.escape_ascii());
        refused += usize::from(result.is_err());
    }
    assert!(refused > 500, "only {refused} mutations were noticed");
    Ok(())
}

#[test]
fn no_mutation_of_safetensors_an_index_or_idx_panics() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("file");
    torment(read_safetensors, &path, &fs::read(fixture("tied_once.safetensors"))?)?;
    let plain = idx(8, &[2, 3], b"abcdef");
    torment(read_idx, &path, &plain)?;
    torment(read_idx, &path, &gzip(&plain))?;

    for name in file_names(&fixture("sharded")) {
        fs::copy(fixture("sharded").join(&name), folder.path().join(name))?;
    }
    let index = folder.path().join("model.safetensors.index.json");
    torment(read_safetensors, &index, fs::read(&index)?.trim_ascii())
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn a_safetensors_header_that_lies_is_refused() -> Outcome {
    let refuse = |bytes: &[u8], words| assert_cheaply_refused(read_safetensors, bytes, words);
    let one = |shape: &str, end: u64| {
        let header =
            format!(r#"{{"x":{{"dtype":"U8","shape":{shape},"data_offsets":[0,{end}]}}}}"#);
        safetensors(&header, &[0; 4])
    };
    refuse(&u64::MAX.to_le_bytes(), &["limit of 100000000"]);
    refuse(&99_000_000u64.to_le_bytes(), &["cut short", "99000000"]);
    refuse(&one("[4000000000]", 4_000_000_000), &["cut short", "4000000000"]);
    refuse(&one("[2]", 2), &["too long"]);
    refuse(&one("[5]", 4), &["damaged"]);
    refuse(&one("[4294967296,4294967296]", 4), &["overflow"]);
    refuse(&safetensors(&"[".repeat(100_000), &[]), &["damaged"]);
    refuse(&safetensors(r#"{"__metadata__":{"shapegrad.format":"2"}}"#, &[]), &["version 2"]);
    refuse(&fs::read(fixture("pickle.pt"))?, &["torch.save"]);
    refuse(b"version https://git-lfs.github.com/spec/v1\n", &["git lfs pull"]);
    Ok(())
}

#[test]
fn any_byte_but_zero_is_true() -> Outcome {
    let header = r#"{"tensor":{"dtype":"BOOL","shape":[3],"data_offsets":[0,3]}}"#;
    let mut mask = Cpu::default().tensor([false; 3]);
    mask.load_bytes(&safetensors(header, &[0, 2, 255]))?;
    assert!(mask.save_bytes()?.ends_with(&[0, 1, 1]));
    Ok(())
}

#[test]
fn an_idx_header_that_lies_is_refused() {
    let refuse = |bytes: &[u8], words| assert_cheaply_refused(read_idx, bytes, words);
    refuse(&idx(8, &[60_000, 60_000], &[0; 9]), &["cut short", "3600000000"]);
    refuse(&gzip(&idx(8, &[60_000, 60_000], &[0; 9])), &["cut short", "3600000000"]);
    refuse(&gzip(&idx(8, &[70_000, 70_000], &[0; 9])), &["limit of 4294967296"]);
    refuse(&gzip(&idx(8, &[2, 2], &vec![0; 8 * LITTLE])), &["inflates past the 4 bytes"]);
    refuse(&idx(8, &[u32::MAX; 3], &[]), &["overflows"]);
    refuse(&idx(8, &[1; 9], &[0]), &["8 axes"]);
}

#[cfg(feature = "npy")]
mod numpy {
    use super::*;
    use std::io::{Cursor, Write};
    use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

    fn read_npy(path: &Path) -> Result<(), Error> {
        load_npy::<(usize, usize, usize), f32, _>(&Cpu::default(), path).map(drop)
    }

    fn read_npz(path: &Path) -> Result<(), Error> {
        NpzReader::open(path)?
            .load::<(usize, usize, usize), f32, _>(&Cpu::default(), "f4")
            .map(drop)
    }

    fn npy(shape: &str, data: &[u8]) -> Vec<u8> {
        let header = format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}\n");
        let length = (header.len() as u16).to_le_bytes();
        [b"\x93NUMPY\x01\x00".as_slice(), &length, header.as_bytes(), data].concat()
    }

    fn npz(method: CompressionMethod, member: &[u8]) -> Vec<u8> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        zip.start_file("f4.npy", SimpleFileOptions::default().compression_method(method)).unwrap();
        zip.write_all(member).unwrap();
        zip.finish().unwrap().into_inner()
    }

    #[test]
    fn no_mutation_of_npy_or_npz_panics() -> Outcome {
        let file = tempfile::NamedTempFile::new()?;
        let plain = fs::read(fixture("f4.npy"))?;
        torment(read_npy, file.path(), &plain)?;
        torment(read_npy, file.path(), &fs::read(fixture("version2.npy"))?)?;
        torment(read_npz, file.path(), &fs::read(fixture("stored.npz"))?)?;
        torment(read_npz, file.path(), &npz(CompressionMethod::Deflated, &plain))
    }

    #[test]
    fn a_numpy_header_that_lies_is_refused() {
        let refuse = |bytes: &[u8], words: &[&str]| {
            assert_cheaply_refused(read_npy, bytes, words);
            assert_cheaply_refused(read_npz, &npz(CompressionMethod::Stored, bytes), words);
            assert_cheaply_refused(read_npz, &npz(CompressionMethod::Deflated, bytes), words);
        };
        refuse(&npy("(1000, 1000, 1000)", &[0; 8]), &["cut short", "4000000000"]);
        refuse(&npy("(4294967296, 4294967296, 1)", &[]), &["overflow"]);
        refuse(&npy(&("(".repeat(2000) + &")".repeat(2000)), &[]), &["damaged"]);
        refuse(b"\x93NUMPY\x02\x00\xff\xff\xff\xff", &["limit of 10000"]);

        let deflated = |shape, data: &[u8]| npz(CompressionMethod::Deflated, &npy(shape, data));
        assert_cheaply_refused(
            read_npz,
            &deflated("(2000, 1000, 1000)", &[]),
            &["limit of 4294967296"],
        );
        let bomb = deflated("(1, 1, 1)", &vec![0; 8 * LITTLE]);
        assert_cheaply_refused(read_npz, &bomb, &["inflates past the 4 bytes"]);

        let mut flipped = npz(CompressionMethod::Stored, &npy("(1, 1, 1)", b"DATA"));
        let at = flipped.windows(4).position(|bytes| bytes == b"DATA").unwrap();
        flipped[at] ^= 1;
        assert_cheaply_refused(read_npz, &flipped, &["checksum"]);
    }
}
