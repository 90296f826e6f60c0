//! What a file is, by its first bytes, for the error of a reader that was given another format.

use std::io::{Read, Seek};

pub(super) const SAFETENSORS: &str = "this is a safetensors file; use `Save::load`";
pub(super) const ZIP: &str = "this is a zip archive. One from `torch.save` must be written again \
    with `safetensors.torch.save_file`, and one from `numpy.savez` is read by `NpzReader`";

/// What the file is and what to do with it, if it starts like a format that we know.
pub(super) fn advice(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => SAFETENSORS,
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => "this is an .npy file; use `load_npy`",
        [b'P', b'K', 3, 4, ..] => ZIP,
        [0x80, 2..=5, 1..=0xff, ..] => {
            "this is a pickle, as from `torch.save`, and reading one runs code; write it again \
             with `safetensors.torch.save_file`"
        }
        [0x89, b'H', b'D', b'F', ..] => "this is an HDF5 file; convert it to safetensors",
        [b'G', b'G', b'U', b'F', ..] => "this is a GGUF file; convert it to safetensors",
        [0x1f, 0x8b, 8, ..] => "this is compressed with gzip; unpack it first",
        _ if start.starts_with(b"version ") => {
            "this is a Git LFS pointer; `git lfs pull` fetches the file"
        }
        _ if is_html(start) => "this is a web page, as from a failed download; fetch it again",
        [b'{', rest @ ..] if rest.is_ascii() && !rest.contains(&0) => {
            "this is JSON; an index of shards needs a name that ends in `.json`"
        }
        _ => return None,
    })
}

/// [`advice`] for an open file.
pub(super) fn advice_for(file: &mut (impl Read + Seek + ?Sized)) -> Option<&'static str> {
    let mut start = Vec::new();
    file.rewind().ok()?;
    file.take(32).read_to_end(&mut start).ok()?;
    advice(&start)
}

fn is_html(start: &[u8]) -> bool {
    let text = start.trim_ascii_start().to_ascii_lowercase();
    text.starts_with(b"<!doctype") || text.starts_with(b"<html")
}
