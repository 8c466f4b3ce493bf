//! Applies one layer's archive on top of the layers beneath it.
//!
//! That happens in a thread whose root directory is an overlay of those layers. So the kernel keeps every
//! entry inside, wherever links point, and records deletions in its own way.

mod archive;

use std::{
    collections::HashSet,
    env,
    ffi::OsStr,
    fs::{self, File, Permissions},
    hash::{BuildHasher, RandomState},
    io::{self, BufRead, BufReader, ErrorKind, Read},
    os::unix::{
        ffi::OsStrExt,
        fs::{OpenOptionsExt, PermissionsExt, chroot, lchown, symlink},
    },
    path::{Component, Path, PathBuf},
    thread,
};

use nix::{
    fcntl::OFlag,
    sched::{CloneFlags, unshare},
    sys::{
        stat::{Mode, UtimensatFlags, umask, utimensat},
        statvfs::statvfs,
        time::TimeSpec,
    },
    unistd::mkfifo,
};
use rustix::{
    fs::{CWD, XattrFlags, lsetxattr},
    io::Errno,
};
use tar::EntryType;

use self::archive::{Archive, Entry};
use crate::{
    contract::failure::{Doing, Failure},
    linux::overlay,
};

const MAX_BYTES: u64 = 256 << 30;
const MAX_ENTRIES: usize = 4_000_000;
/// A whiteout recurses as deep as a path can be long.
const STACK_BYTES: usize = 16 << 20;

const WHITEOUT: &[u8] = b".wh.";
const OPAQUE: &[u8] = b".wh..wh..opq";

/// Leaves the new layer in the directory [`overlay::UPPER`] of `scratch`.
pub fn unpack(blob: File, layers_dir: &Path, beneath: &[String], scratch: &Path) -> Result<(), Failure> {
    let confined = || {
        let enter = || {
            // This also gives the thread a root directory and a umask of its own.
            unshare(CloneFlags::CLONE_NEWNS)?;
            overlay::keep_mounts_private()?;
            umask(Mode::from_bits_truncate(0o022));
            chroot(overlay::mount(layers_dir, beneath, scratch)?)?;
            env::set_current_dir("/")
        };
        enter().doing("mount the layers")?;
        apply(Archive::new(decompressed(blob).doing("read a layer")?))
    };
    thread::scope(|scope| {
        let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, confined);
        worker.doing("start a thread")?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The first bytes decide, because tools mislabel layers, and so that one digest always unpacks alike.
fn decompressed(blob: File) -> io::Result<Box<dyn Read>> {
    let mut blob = BufReader::with_capacity(64 << 10, blob);
    Ok(match blob.fill_buf()? {
        [0x1f, 0x8b, 0x08, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(blob)),
        // The second pattern is zstd's skippable frame.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Decoder::with_buffer(blob)?)
        }
        _ => Box::new(blob),
    })
}

fn apply(mut archive: Archive<impl Read>) -> Result<(), Failure> {
    let mut layer = Layer::default();
    let mut bytes = 0u64;
    let mut entries = 0;
    while let Some(entry) = archive.next_entry().doing_as_asked("read a layer")? {
        bytes = bytes.saturating_add(entry.size);
        entries += 1;
        if bytes > MAX_BYTES || entries > MAX_ENTRIES {
            return Err(Failure::invalid(format!(
                "a layer holds more than {} GiB or {MAX_ENTRIES} files",
                MAX_BYTES >> 30
            )));
        }
        let path = absolute(&entry.path);
        layer.add(&path, &entry, &mut archive).map_err(|error| {
            Failure::of_either(&format!("unpack {:.200}", path.to_string_lossy()), &error)
        })?;
    }
    Ok(())
}

fn absolute(name: &[u8]) -> PathBuf {
    let mut path = PathBuf::from("/");
    for step in Path::new(OsStr::from_bytes(name)).components() {
        match step {
            Component::Normal(name) => path.push(name),
            Component::ParentDir => drop(path.pop()),
            _ => {}
        }
    }
    path
}

#[derive(Default)]
struct Layer {
    /// Digests of the paths that this layer has written, and of their parents. Whiteouts spare those.
    own: HashSet<u64>,
    hasher: RandomState,
}

impl Layer {
    fn add(&mut self, path: &Path, entry: &Entry, archive: &mut Archive<impl Read>) -> io::Result<()> {
        let parent = path.parent().unwrap_or(path);
        let name = path.file_name().unwrap_or_default().as_bytes();
        match name.strip_prefix(WHITEOUT) {
            _ if name == OPAQUE => {
                keeping_time_above(path, || fs::create_dir_all(parent))?;
                return self.hide_within(parent);
            }
            Some(b"" | b"." | b"..") => return Err(io::Error::other("it is a whiteout of nothing")),
            Some(hidden) => return self.hide(&parent.join(OsStr::from_bytes(hidden))),
            None if entry.kind == EntryType::Link && absolute(&entry.target) == path => return Ok(()),
            None => {}
        }
        for ancestor in path.ancestors() {
            if !self.own.insert(self.hasher.hash_one(ancestor)) {
                break;
            }
        }
        if entry.kind.is_dir() && is_directory(path) {
            return set_attributes(path, entry);
        }
        path.parent().ok_or_else(|| io::Error::other("the root must be a directory"))?;
        keeping_time_above(path, || {
            fs::create_dir_all(parent)?;
            remove(path)?;
            create(path, entry, archive)
        })
    }

    fn hide(&self, path: &Path) -> io::Result<()> {
        match self.own.contains(&self.hasher.hash_one(path)) {
            false => keeping_time_above(path, || remove(path)),
            true if is_directory(path) => self.hide_within(path),
            true => Ok(()),
        }
    }

    fn hide_within(&self, directory: &Path) -> io::Result<()> {
        children(directory)?.iter().try_for_each(|child| self.hide(child))
    }
}

/// Adding or removing a file would otherwise give its directory the time of unpacking.
fn keeping_time_above(path: &Path, change: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let open = |path| File::options().read(true).custom_flags(OFlag::O_DIRECTORY.bits()).open(path).ok();
    let Some(nearest) = path.ancestors().skip(1).find_map(open) else { return change() };
    let modified = nearest.metadata()?.modified()?;
    change()?;
    nearest.set_modified(modified)
}

fn create(path: &Path, entry: &Entry, archive: &mut Archive<impl Read>) -> io::Result<()> {
    match entry.kind {
        EntryType::Directory => fs::create_dir(path)?,
        EntryType::Symlink => symlink(OsStr::from_bytes(&entry.target), path)?,
        EntryType::Link => return fs::hard_link(absolute(&entry.target), path),
        EntryType::Fifo => mkfifo(path, Mode::empty())?,
        // A container has only the devices that are assigned to it.
        EntryType::Char | EntryType::Block => return Ok(()),
        _ => archive.copy_content(entry, &mut File::create_new(path)?)?,
    }
    set_attributes(path, entry)
}

fn is_directory(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|file| file.is_dir())
}

fn children(directory: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(directory)?.map(|child| Ok(child?.path())).collect()
}

/// `remove_dir_all` keeps every level open, so a deep tree would use up the agent's file descriptors.
fn remove(path: &Path) -> io::Result<()> {
    let mut waiting = vec![path.to_owned()];
    while let Some(path) = waiting.pop() {
        match fs::remove_file(&path) {
            Err(error) if error.kind() == ErrorKind::IsADirectory => match children(&path)? {
                within if within.is_empty() => fs::remove_dir(path)?,
                within => waiting.extend([path].into_iter().chain(within)),
            },
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            other => other?,
        }
    }
    Ok(())
}

/// The owner goes first, because changing it clears setuid bits and capabilities.
fn set_attributes(path: &Path, entry: &Entry) -> io::Result<()> {
    let id = |id: u64| u32::try_from(id).map_err(io::Error::other);
    lchown(path, Some(id(entry.uid)?), Some(id(entry.gid)?))?;
    if entry.kind != EntryType::Symlink {
        fs::set_permissions(path, Permissions::from_mode(entry.mode))?;
    }
    // Other attributes, such as overlayfs's own, would be instructions to the host.
    let is_harmless = |name: &[u8]| name == b"security.capability" || name.starts_with(b"user.");
    for (name, value) in entry.xattrs().filter(|(name, _)| is_harmless(name)) {
        match lsetxattr(path, name, value, XattrFlags::empty()) {
            // The file system, or this kind of file, takes none.
            Err(Errno::NOTSUP | Errno::PERM) => {}
            // ext4 has one block for a file's attributes, and calls the disk full when that block is.
            Err(Errno::NOSPC) if statvfs("/")?.blocks_available() > 0 => {
                return Err(io::Error::other("its extended attributes are too large for the file system"));
            }
            other => other?,
        }
    }
    let seconds = entry.modified.as_secs().try_into().unwrap_or(0);
    let modified = TimeSpec::new(seconds, entry.modified.subsec_nanos().into());
    Ok(utimensat(CWD, path, &modified, &modified, UtimensatFlags::NoFollowSymlink)?)
}
