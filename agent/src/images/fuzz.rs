//! A fuzz target for unpacking layers. `cargo test` replays the inputs in `__fuzz__`.
//!
//! Each line of an input is an entry: its tar type, its path, and its link's target or its content. A line that
//! is empty starts the next layer, and one that starts with `!` changes a byte of the latest header.

use std::{fs, io::Seek, io::Write, path::Path};

use crds::Ending;
use tar::{EntryType, Header};
use walkdir::WalkDir;

use super::unpack::unpack;
use crate::linux::overlay;

const MAX_LAYERS: usize = 3;

#[test]
fn layers() {
    if !harness::root() {
        return;
    }
    bolero::check!().with_iterations(0).for_each(|input| {
        let home = tempfile::tempdir().unwrap();
        let [layers, scratch, outside] = ["layers", "scratch", "outside"].map(|name| home.path().join(name));
        fs::create_dir(&layers).unwrap();
        fs::create_dir(&outside).unwrap();
        fs::write(outside.join("file"), "kept").unwrap();
        let before = describe(&outside);

        let lines: Vec<_> = input.split(|byte| *byte == b'\n').collect();
        let mut beneath = Vec::new();
        for lines in lines.split(|line| line.is_empty()).take(MAX_LAYERS) {
            fs::create_dir(&scratch).unwrap();
            if let Err(failure) = unpack(archive(lines, &outside), &layers, &beneath, &scratch) {
                assert_eq!(failure.ending, Ending::InvalidTask, "the machine is blamed: {}", failure.message);
                break;
            }
            beneath.push(beneath.len().to_string());
            fs::rename(scratch.join(overlay::UPPER), layers.join(&beneath[beneath.len() - 1])).unwrap();
            crate::linux::disk::remove_tree(&scratch);
        }
        assert_eq!(describe(&outside), before);
        let beside = fs::read_dir(&home).unwrap().map(|entry| entry.unwrap().path());
        assert_eq!(beside.filter(|path| ![&layers, &scratch, &outside].contains(&path)).count(), 0);
    });
}

/// A change of any kind to a file moves its `ctime`.
fn describe(directory: &Path) -> Vec<String> {
    use std::os::unix::fs::MetadataExt;
    let files =
        WalkDir::new(directory).into_iter().map(Result::unwrap).map(|it| (it.metadata().unwrap(), it));
    files
        .map(|(about, file)| format!("{file:?} {:?}", (about.ctime(), about.ctime_nsec(), about.nlink())))
        .collect()
}

/// `@` in a path or a target stands for the directory that has to stay as it is.
fn archive(lines: &[&[u8]], outside: &Path) -> fs::File {
    let expand = |word: Option<&[u8]>| {
        let parts: Vec<_> = word.unwrap_or_default().split(|byte| *byte == b'@').collect();
        parts.join(outside.as_os_str().as_encoded_bytes())
    };
    let fill = |field: &mut [u8], text: &[u8]| field.iter_mut().zip(text).for_each(|(to, from)| *to = *from);
    let mut entries: Vec<(Header, Vec<u8>)> = Vec::new();
    for line in lines {
        if let ([b'!', high, low, byte, ..], Some((header, _))) = (line, entries.last_mut()) {
            header.as_mut_bytes()[usize::from(u16::from_be_bytes([*high, *low])) % 512] = *byte;
            continue;
        }
        let (kind, mut words) = (EntryType::new(line[0]), line[1..].splitn(2, |byte| *byte == b' '));
        let (mut header, path, mut rest) = (Header::new_gnu(), expand(words.next()), expand(words.next()));
        fill(&mut header.as_old_mut().name, &path);
        if kind.is_symlink() || kind.is_hard_link() {
            fill(&mut header.as_old_mut().linkname, &std::mem::take(&mut rest));
        } else if kind.is_pax_local_extensions() {
            rest = [format!("{:03} ", rest.len() + 5).as_bytes(), &rest, b"\n"].concat();
        }
        header.set_entry_type(kind);
        header.set_mode(0o755);
        header.set_size(rest.len() as u64);
        entries.push((header, rest));
    }
    let mut file = tempfile::tempfile().unwrap();
    for (mut header, mut content) in entries {
        header.set_cksum();
        content.resize(content.len().next_multiple_of(512), 0);
        file.write_all(&[header.as_bytes(), &content[..]].concat()).unwrap();
    }
    file.rewind().unwrap();
    file
}
