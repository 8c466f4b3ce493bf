//! A backup's format: lines of JSON. A header, one line for each entry, and the digest of those lines.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_STANDARD};
use bytes::Bytes;
use crds::Time;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};
use serde_json::{json, value::RawValue};
use store::{Contents, Entry, FORMAT, Txn, Version};

const MAX_LINE_BYTES: usize = 2 * Txn::MAX_BYTES;
const MAX_BYTES: u64 = 16 << 30;
/// Far above any real version, and far enough below the largest to jump from.
const MAX_VERSION: Version = 1 << 61;
const PART_BYTES: usize = 256 * 1024;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    /// The format of the stored data.
    pub muster_backup: u32,
    pub resource_version: Version,
    pub taken_at: Time,
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    key: Option<Cow<'a, str>>,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    #[serde(default)]
    base64: bool,
    sha256: Option<&'a str>,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("this is not a file that `muster backup` wrote; if it is compressed, unpack it first")]
    NotABackup,
    #[error("the backup has format {0}, and this release reads format {FORMAT}; run a newer muster")]
    NewerFormat(u32),
    #[error("the backup is damaged at line {0}; use another copy")]
    Damaged(u64),
    #[error("the backup does not match its digest; use another copy")]
    Altered,
    #[error("the backup ends early, at line {0}; use another copy")]
    Incomplete(u64),
    #[error("the backup is larger than {} GiB", MAX_BYTES >> 30)]
    TooLarge,
}

/// The file, a part at a time. If the entries fail, it never gets its digest.
pub fn write<E>(
    header: Header,
    entries: impl Iterator<Item = Result<Entry, E>>,
) -> impl Iterator<Item = Result<Vec<u8>, E>> {
    let header = Ok(json!(header).to_string().into_bytes());
    let mut lines = [header].into_iter().chain(entries.map(|entry| entry.map(|entry| line(&entry))));
    let mut digest = Some(Context::new(&SHA256));
    std::iter::from_fn(move || {
        let mut part = Vec::new();
        while part.len() < PART_BYTES {
            let line = match lines.next() {
                Some(Ok(line)) => line,
                Some(Err(error)) => return digest.take().map(|_| Err(error)),
                None => {
                    let sha256 = hex::encode(digest.take()?.finish());
                    part.extend(format!("{}\n", json!({"sha256": sha256})).bytes());
                    break;
                }
            };
            digest.as_mut()?.update(&line);
            part.extend(line);
            part.push(b'\n');
        }
        Some(Ok(part))
    })
}

/// A damaged value is kept as it is, in a form that leaves the rest of the file usable.
fn line(Entry { key, value, .. }: &Entry) -> Vec<u8> {
    let is_json =
        serde_json::from_slice::<&RawValue>(value).is_ok_and(|json| json.get().len() == value.len());
    if is_json && !value.contains(&b'\n') {
        [format!(r#"{{"key":{},"value":"#, json!(key)).as_bytes(), value, b"}"].concat()
    } else {
        json!({"key": key, "value": BASE64_STANDARD.encode(value), "base64": true}).to_string().into_bytes()
    }
}

pub struct Reader {
    header: Option<Header>,
    contents: Contents,
    /// `None` after the last line.
    digest: Option<Context>,
    unfinished: Vec<u8>,
    lines: u64,
    bytes: u64,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            header: None,
            contents: Contents::default(),
            digest: Some(Context::new(&SHA256)),
            unfinished: Vec::new(),
            lines: 0,
            bytes: 0,
        }
    }

    pub fn feed(&mut self, part: &[u8]) -> Result<(), Unusable> {
        self.bytes += part.len() as u64;
        if self.bytes > MAX_BYTES {
            return Err(Unusable::TooLarge);
        }
        for piece in part.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.unfinished.len() > MAX_LINE_BYTES {
                self.end_line()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(Header, Contents), Unusable> {
        let last_line = self.end_line();
        let header = self.header.ok_or(Unusable::NotABackup)?;
        match (last_line, self.digest) {
            (Ok(()), None) => Ok((header, self.contents)),
            (Ok(()) | Err(Unusable::Damaged(_)), Some(_)) => Err(Unusable::Incomplete(self.lines)),
            (Err(error), _) => Err(error),
        }
    }

    fn end_line(&mut self) -> Result<(), Unusable> {
        let whole = std::mem::take(&mut self.unfinished);
        let text = whole.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&whole).trim_ascii();
        self.lines += 1;
        let damaged = Unusable::Damaged(self.lines);
        let digest = match &mut self.digest {
            _ if text.is_empty() => return Ok(()),
            Some(digest) => digest,
            None => return Err(damaged),
        };
        if self.header.is_none() {
            self.header = Some(header(text)?);
        } else {
            match serde_json::from_slice(text) {
                Ok(Line { key: Some(key), value: Some(value), base64: true, .. }) => {
                    let value = BASE64_STANDARD.decode(value.get().trim_matches('"')).map_err(|_| damaged)?;
                    self.contents.insert(key.into(), value.into());
                }
                Ok(Line { key: Some(key), value: Some(value), .. }) => {
                    self.contents.insert(key.into(), Bytes::copy_from_slice(value.get().as_bytes()));
                }
                Ok(Line { sha256: Some(stated), .. }) => {
                    let found = self.digest.take().map(|digest| hex::encode(digest.finish()));
                    return if found.as_deref() == Some(stated) { Ok(()) } else { Err(Unusable::Altered) };
                }
                _ => return Err(damaged),
            }
        }
        digest.update(text);
        Ok(())
    }
}

fn header(line: &[u8]) -> Result<Header, Unusable> {
    match serde_json::from_slice::<Header>(line) {
        Ok(header) if header.muster_backup > FORMAT => Err(Unusable::NewerFormat(header.muster_backup)),
        Ok(header) if header.resource_version <= MAX_VERSION => Ok(header),
        _ => Err(Unusable::NotABackup),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(format: u32) -> String {
        let entry =
            |key: &str, value: &'static str| Entry { key: key.into(), value: value.into(), version: 1 };
        let header = Header { muster_backup: format, resource_version: 7, taken_at: Time::default() };
        let entries = [entry("a/\"", r#"{"b":1.50}"#), entry("c", r#""d\n""#)];
        let parts = write(header, entries.into_iter().map(Ok::<_, ()>));
        String::from_utf8(parts.flat_map(Result::unwrap).collect()).unwrap()
    }

    fn read(text: &str) -> Result<Contents, Unusable> {
        let mut reader = Reader::new();
        text.as_bytes().chunks(7).try_for_each(|part| reader.feed(part))?;
        reader.finish().map(|(_, contents)| contents)
    }

    #[test]
    fn values_come_back_byte_for_byte_whatever_the_line_endings() {
        let expected =
            Contents::from([("a/\"".into(), r#"{"b":1.50}"#.into()), ("c".into(), r#""d\n""#.into())]);
        let text = sample(FORMAT);
        for text in [&text, text.trim_end(), &format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            assert_eq!(read(text).as_ref(), Ok(&expected));
        }
    }

    #[test]
    fn nothing_but_a_whole_backup_is_taken() {
        let text = sample(FORMAT);
        assert!(
            (0..text.len() - 1)
                .all(|end| matches!(read(&text[..end]), Err(Unusable::Incomplete(_) | Unusable::NotABackup)))
        );
        assert_eq!(read(&text.replace("1.50", "1.51")), Err(Unusable::Altered));
        assert_eq!(read(&text.replace("1.50", "?")), Err(Unusable::Damaged(2)));
        assert_eq!(read(&text.repeat(2)), Err(Unusable::Damaged(5)));
        assert_eq!(read(&sample(FORMAT + 1)), Err(Unusable::NewerFormat(FORMAT + 1)));
        assert_eq!(read("kind: Job\n"), Err(Unusable::NotABackup));
    }
}
