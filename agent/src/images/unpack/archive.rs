//! Reads a layer's tar archive as leniently as Go's reader, which most layers are tested against.
//!
//! The tar crate decodes the headers. Its own reader splits pax records at newlines, which attributes can hold,
//! insists on the last file's padding, and takes sparse files in pax format for plain ones.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom, Take},
    time::Duration,
};

use tar::{EntryType, GnuExtSparseHeader, GnuSparseHeader, Header};

const BLOCK_BYTES: u64 = 512;
/// For each of the things that are read into memory: a name, an entry's attributes, a map of a sparse file.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// The most headers before one entry. One of each kind is all that it needs.
const MAX_HEADERS: usize = 16;

pub struct Archive<R> {
    /// Limited to what is left of the current entry's content.
    input: Take<R>,
    padding: u64,
}

pub struct Entry {
    pub kind: EntryType,
    pub path: Vec<u8>,
    /// Where a link points.
    pub target: Vec<u8>,
    pub mode: u32,
    pub uid: u64,
    pub gid: u64,
    /// Since 1970.
    pub modified: Duration,
    /// With any holes.
    pub size: u64,
    /// For a sparse file, the offset and then the length of each part that the archive holds.
    parts: Option<Vec<u64>>,
    records: Records,
}

/// The keys and values of a pax header.
#[derive(Default)]
struct Records(Vec<(Vec<u8>, Vec<u8>)>);

impl Records {
    /// Each is `LENGTH KEY=VALUE\n`, and the length counts all of that.
    fn parse(mut rest: &[u8]) -> Option<Self> {
        let mut records = Vec::new();
        while !rest.is_empty() {
            let (length, _) = split_at_first(b' ', rest)?;
            let (record, after) = rest.split_at_checked(decimal(length).ok()?.try_into().ok()?)?;
            let (key, value) = split_at_first(b'=', record.strip_suffix(b"\n")?.get(length.len() + 1..)?)?;
            records.push((key.into(), value.into()));
            rest = after;
        }
        Some(Self(records))
    }

    fn get(&self, key: &str) -> Option<&[u8]> {
        let last = self.0.iter().rfind(|(name, _)| name == key.as_bytes());
        last.map(|(_, value)| value.as_slice()).filter(|value| !value.is_empty())
    }

    fn number(&self, key: &str) -> io::Result<Option<u64>> {
        self.get(key).map(decimal).transpose()
    }
}

impl Entry {
    pub fn xattrs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        self.records.0.iter().filter_map(|(key, value)| Some((key.strip_prefix(b"SCHILY.xattr.")?, &**value)))
    }
}

impl<R: Read> Archive<R> {
    pub fn new(input: R) -> Self {
        Self { input: input.take(0), padding: 0 }
    }

    pub fn next_entry(&mut self) -> io::Result<Option<Entry>> {
        let mut path = None;
        let mut target = None;
        let mut records = Records::default();
        for _ in 0..MAX_HEADERS {
            let Some(header) = self.next_header()? else { return Ok(None) };
            let size = blank_as_zero(&header.as_old().size, header.entry_size())?;
            match header.entry_type() {
                EntryType::GNULongName => path = Some(until_nul(self.extension(size)?)),
                EntryType::GNULongLink => target = Some(until_nul(self.extension(size)?)),
                EntryType::XGlobalHeader => drop(self.extension(size)?),
                EntryType::XHeader => {
                    records =
                        Records::parse(&self.extension(size)?).ok_or_else(|| malformed("a pax header"))?;
                }
                _ => return self.entry(&header, size, path, target, records).map(Some),
            }
        }
        Err(io::Error::other("an entry has too many headers"))
    }

    /// Writes the content of the entry that was read last.
    pub fn copy_content(&mut self, entry: &Entry, file: &mut File) -> io::Result<()> {
        let Some(parts) = &entry.parts else { return copy_exactly(&mut self.input, entry.size, file) };
        for part in parts.chunks(2) {
            match *part {
                [offset, length] if offset.saturating_add(length) <= entry.size => {
                    file.seek(SeekFrom::Start(offset))?;
                    copy_exactly(&mut self.input, length, file)?;
                }
                _ => return Err(malformed("the map of a sparse file")),
            }
        }
        file.set_len(entry.size)
    }

    fn next_header(&mut self) -> io::Result<Option<Header>> {
        let unread = self.input.limit();
        copy_exactly(&mut self.input, unread, &mut io::sink())?;
        // The archive may end anywhere in the padding.
        self.input.set_limit(self.padding);
        io::copy(&mut self.input, &mut io::sink())?;

        let mut block = Vec::with_capacity(BLOCK_BYTES as usize);
        self.expect(BLOCK_BYTES);
        self.input.read_to_end(&mut block)?;
        if block.iter().all(|byte| *byte == 0) {
            return Ok(None);
        }
        if self.input.limit() > 0 {
            return Err(cut_short());
        }
        let header = Header::from_byte_slice(&block);
        match has_right_checksum(header) {
            true => Ok(Some(header.clone())),
            false => Err(io::Error::other("it is not a tar archive, plain or with gzip or zstd")),
        }
    }

    fn expect(&mut self, size: u64) {
        self.input.set_limit(size);
        self.padding = size.wrapping_neg() % BLOCK_BYTES;
    }

    fn extension(&mut self, size: u64) -> io::Result<Vec<u8>> {
        if size > MAX_HEADER_BYTES {
            return Err(too_long());
        }
        let mut bytes = Vec::new();
        self.expect(size);
        copy_exactly(&mut self.input, size, &mut bytes).map(|()| bytes)
    }

    fn entry(
        &mut self,
        header: &Header,
        size: u64,
        long_path: Option<Vec<u8>>,
        long_target: Option<Vec<u8>>,
        records: Records,
    ) -> io::Result<Entry> {
        use EntryType::{Block, Char, Directory, Fifo, GNUSparse, Link, Regular, Symlink};
        let path = records.get("GNU.sparse.name").map(Vec::from).or(long_path);
        let path = path.or(records.get("path").map(Vec::from)).unwrap_or_else(|| header.path_bytes().into());
        let target = long_target.or(records.get("linkpath").map(Vec::from));
        let kind = match header.entry_type() {
            // The oldest format has no type for directories.
            Regular if path.ends_with(b"/") => Directory,
            kind => kind,
        };
        let stored = match kind {
            Block | Char | Directory | Fifo | Link | Symlink => 0,
            _ => records.number("size")?.unwrap_or(size),
        };
        let mut sparse = if kind == GNUSparse { Some(self.gnu_parts(header)?) } else { None };
        self.expect(stored);
        if kind == Regular {
            sparse = self.pax_parts(&records)?;
        }
        let (size, parts) = sparse.unzip();
        let modified = records.get("mtime").map(time);
        Ok(Entry {
            kind,
            path,
            target: target.unwrap_or_else(|| header.link_name_bytes().unwrap_or_default().into()),
            mode: blank_as_zero(&header.as_old().mode, header.mode())?,
            uid: records.number("uid")?.or(header.uid().ok()).unwrap_or(0),
            gid: records.number("gid")?.or(header.gid().ok()).unwrap_or(0),
            modified: modified.unwrap_or(Duration::from_secs(header.mtime().unwrap_or(0))),
            size: size.unwrap_or(stored),
            parts,
            records,
        })
    }

    /// The size and the parts of a sparse file in GNU's own format, whose map goes on in blocks after the header.
    fn gnu_parts(&mut self, header: &Header) -> io::Result<(u64, Vec<u64>)> {
        let numbers = |parts: &[GnuSparseHeader]| -> io::Result<Vec<u64>> {
            parts.iter().filter(|it| !it.is_empty()).flat_map(|it| [it.offset(), it.length()]).collect()
        };
        let header = header.as_gnu().ok_or_else(|| malformed("the header of a sparse file"))?;
        let mut parts = numbers(&header.sparse)?;
        let mut goes_on = header.is_extended();
        self.input.set_limit(MAX_HEADER_BYTES);
        while goes_on {
            let mut block = GnuExtSparseHeader::new();
            self.input.read_exact(block.as_mut_bytes())?;
            parts.extend(numbers(block.sparse())?);
            goes_on = block.is_extended();
        }
        Ok((header.real_size()?, parts))
    }

    /// The same for the three formats that use pax records. The newest has the map at the start of the content.
    fn pax_parts(&mut self, records: &Records) -> io::Result<Option<(u64, Vec<u64>)>> {
        let size = records.number("GNU.sparse.realsize")?.or(records.number("GNU.sparse.size")?);
        let parts: io::Result<_> = match (records.number("GNU.sparse.major")?, records.get("GNU.sparse.map"))
        {
            (None, None) if size.is_none() => return Ok(None),
            (Some(1), _) => self.leading_map(),
            (Some(2..), _) => Err(io::Error::other("a sparse file is in an unknown format")),
            (_, Some(map)) => map.split(|byte| *byte == b',').map(decimal).collect(),
            (_, None) => (records.0.iter())
                .filter(|(key, _)| key == b"GNU.sparse.offset" || key == b"GNU.sparse.numbytes")
                .map(|(_, value)| decimal(value))
                .collect(),
        };
        Ok(Some((size.ok_or_else(|| malformed("the header of a sparse file"))?, parts?)))
    }

    /// Lines of numbers in whole blocks: how many parts there are, and then the parts.
    fn leading_map(&mut self) -> io::Result<Vec<u64>> {
        let mut numbers = Vec::new();
        let mut line = Vec::new();
        let mut block = [0; BLOCK_BYTES as usize];
        for _ in 0..MAX_HEADER_BYTES / BLOCK_BYTES {
            self.input.read_exact(&mut block)?;
            for byte in block {
                if byte != b'\n' {
                    line.push(byte);
                    continue;
                }
                numbers.push(decimal(&std::mem::take(&mut line))?);
                if (numbers.len() - 1) as u64 == numbers[0].saturating_mul(2) {
                    return Ok(numbers.split_off(1));
                }
            }
        }
        Err(too_long())
    }
}

fn copy_exactly(from: &mut impl Read, length: u64, to: &mut impl io::Write) -> io::Result<()> {
    (io::copy(&mut from.take(length), to)? == length).then_some(()).ok_or_else(cut_short)
}

/// The checksum's own field counts as spaces. Some old tools added the bytes up with a sign.
fn has_right_checksum(header: &Header) -> bool {
    let block = header.as_bytes();
    let bytes = block[..148].iter().chain(&[b' '; 8]).chain(&block[156..]);
    let unsigned: i64 = bytes.clone().map(|byte| i64::from(*byte)).sum();
    let signed: i64 = bytes.map(|byte| i64::from(byte.cast_signed())).sum();
    header.cksum().is_ok_and(|sum| [unsigned, signed].contains(&sum.into()))
}

fn blank_as_zero<T: Default>(field: &[u8], value: io::Result<T>) -> io::Result<T> {
    if field.iter().all(|byte| matches!(byte, 0 | b' ')) { Ok(T::default()) } else { value }
}

fn split_at_first(separator: u8, bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let at = bytes.iter().position(|byte| *byte == separator)?;
    Some((&bytes[..at], &bytes[at + 1..]))
}

fn until_nul(mut name: Vec<u8>) -> Vec<u8> {
    name.truncate(name.iter().position(|byte| *byte == 0).unwrap_or(name.len()));
    name
}

fn decimal(digits: &[u8]) -> io::Result<u64> {
    str::from_utf8(digits).ok().and_then(|text| text.parse().ok()).ok_or_else(|| malformed("a number"))
}

/// Seconds, with any fraction. A time before 1970 becomes 1970.
fn time(text: &[u8]) -> Duration {
    let (seconds, fraction) = split_at_first(b'.', text).unwrap_or((text, b""));
    let nanoseconds: Vec<_> = fraction.iter().copied().chain([b'0'; 9]).take(9).collect();
    match (decimal(seconds), decimal(&nanoseconds)) {
        (Ok(seconds), Ok(nanoseconds)) => Duration::from_secs(seconds) + Duration::from_nanos(nanoseconds),
        _ => Duration::ZERO,
    }
}

fn malformed(what: &str) -> io::Error {
    io::Error::other(format!("{what} is malformed"))
}

fn too_long() -> io::Error {
    io::Error::other("an entry's header is too long")
}

fn cut_short() -> io::Error {
    io::Error::other("the archive ends within an entry")
}
