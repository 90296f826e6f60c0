//! Replacing a file so that a kill or a full disk leaves the old one whole.

use super::{Fault, about};
use crate::error::Result;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};

/// How many of a path's draft names are looked at even if they are unused.
const SWEPT: u64 = 8;

/// A file that is being written. It is removed on drop, unless it has been renamed.
///
/// Its writer holds a lock on it, which ends with the process. So a draft that can be locked is
/// left from a save that was killed. Only the holder of the lock renames or removes a draft.
struct Draft {
    path: PathBuf,
    file: File,
}

impl Draft {
    /// A new file beside `target`, and so on its file system, where a rename is atomic. Its name
    /// follows from `owner`'s, so the abandoned drafts of `owner` are found without listing a folder.
    fn beside(target: &Path, owner: &Path) -> io::Result<Self> {
        let mut hash = flate2::Crc::new();
        hash.update(owner.file_name().unwrap_or_default().as_encoded_bytes());
        let name =
            |n: u64| target.with_file_name(format!(".shapegrad-{:08x}-{n}.partial", hash.sum()));
        for n in (0..).take_while(|&n| n < SWEPT || name(n).exists()) {
            drop(Self::abandoned(name(n)));
        }
        for path in (0..).map(name) {
            let file = match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => continue,
                file => file?,
            };
            // Another save may sweep it before it is locked. A file system without locks has no
            // sweeps, so any other failure to lock is harmless.
            if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && is_at(&file, &path) {
                return Ok(Self { path, file });
            }
        }
        unreachable!("the names never end")
    }

    /// The draft at `path`, if there is one that nobody is writing.
    fn abandoned(path: PathBuf) -> Option<Self> {
        fs::symlink_metadata(&path).ok().filter(fs::Metadata::is_file)?;
        // NFS locks only what is open for writing, but the draft of a read-only file is read-only.
        let file = File::options().write(true).open(&path).or_else(|_| File::open(&path)).ok()?;
        file.try_lock().ok().map(|()| Self { path, file })
    }

    fn rename(self, target: &Path) -> io::Result<()> {
        // Where locks do not reach other hosts, one of those may have swept it.
        match is_at(&self.file, &self.path) {
            true => fs::rename(&self.path, target),
            false => Err(io::Error::other("the new file was removed while it was being written")),
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if is_at(&self.file, &self.path) {
            // The error that led here is the one to report.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Whether `path` still names the open `file`.
fn is_at(file: &File, path: &Path) -> bool {
    #[cfg(unix)]
    let identity = |facts: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&facts);
    #[cfg(not(unix))]
    let identity = |facts: fs::Metadata| facts.created().ok();
    let both = file.metadata().ok().zip(fs::symlink_metadata(path).ok());
    both.is_some_and(|(open, named)| identity(open) == identity(named))
}

/// Has `write` fill a new file, flushes it to the disk, and renames it to `path`. A symbolic link
/// is followed, and the old file's permissions are kept.
pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<(), Fault>,
) -> Result<()> {
    replace_for(path, path, Box::new(write))
}

/// Fills a file.
type Write<'a> = Box<dyn FnOnce(&mut BufWriter<&File>) -> Result<(), Fault> + 'a>;

/// [`replace`], for one of the files that a save to `owner` writes. If it is killed, the next save
/// to `owner` removes the draft.
pub(super) fn replace_for(owner: &Path, path: &Path, write: Write<'_>) -> Result<()> {
    about(path, || {
        let old = fs::metadata(path).ok();
        let target = match &old {
            Some(old) if !old.is_file() => Err(io::Error::other("this is not a regular file")),
            Some(_) => fs::canonicalize(path),
            None => std::path::absolute(path),
        }?;
        let draft = Draft::beside(&target, owner)?;
        if let Some(old) = old {
            draft.file.set_permissions(old.permissions())?;
        }
        let mut writer = BufWriter::new(&draft.file);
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
