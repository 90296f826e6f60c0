//! Replacing a file so that a kill or a full disk leaves the old one whole.

use super::{Fault, about};
use crate::error::Result;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};

/// A file that is being written. It is removed on drop, unless it has been renamed.
struct Draft(Option<PathBuf>);

impl Draft {
    /// A new file beside `target`, and so on its file system, where a rename is atomic.
    fn beside(target: &Path) -> io::Result<(Self, File)> {
        let mut attempt = 0;
        loop {
            let name = format!(".shapegrad-{}-{attempt}.partial", std::process::id());
            let path = target.with_file_name(name);
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => attempt += 1,
                file => return file.map(|file| (Self(Some(path)), file)),
            }
        }
    }

    fn rename(mut self, target: &Path) -> io::Result<()> {
        self.0.iter().try_for_each(|path| fs::rename(path, target))?;
        self.0 = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(path) = &self.0 {
            // The error that led here is the one to report.
            let _ = fs::remove_file(path);
        }
    }
}

/// Has `write` fill a new file, flushes it to the disk, and renames it to `path`. A symbolic link
/// is followed, and the old file's permissions are kept.
pub(super) fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<File>) -> Result<(), Fault>,
) -> Result<()> {
    about(path, || {
        let old = fs::metadata(path).ok();
        let target = match &old {
            Some(old) if !old.is_file() => Err(io::Error::other("this is not a regular file")),
            Some(_) => fs::canonicalize(path),
            None => std::path::absolute(path),
        }?;
        let (draft, file) = Draft::beside(&target)?;
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        let mut writer = BufWriter::new(file);
        write(&mut writer)?;
        writer.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
        draft.rename(&target)?;
        // The rename is durable once its folder is. Windows cannot open a folder to flush it.
        if let Some(folder) = target.parent().filter(|_| cfg!(unix)) {
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    })
}
