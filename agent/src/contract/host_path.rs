//! An `--allow-host-path`. The agent tells the server of it, and the executor enforces it.

use std::{
    fs, io,
    path::{self, Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};

/// A directory that containers may mount. It is written `DIR` or `DIR:ro`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HostPath {
    pub(crate) given: PathBuf,
    /// With its links resolved.
    pub(crate) real: PathBuf,
    pub(crate) read_only: bool,
}

impl FromStr for HostPath {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        let path = text.strip_suffix(":ro").unwrap_or(text);
        Ok(Self { given: path::absolute(path)?, real: fs::canonicalize(path)?, read_only: path != text })
    }
}

impl HostPath {
    /// Whether `path`, with its links unresolved, lies beneath this directory. That is all that the controller can
    /// know.
    pub(crate) fn seems_to_cover(&self, path: &Path) -> bool {
        path.starts_with(&self.given) || path.starts_with(&self.real)
    }

    /// The allowed directory that decides about a resolved path: the innermost, and of two alike the read-only one.
    pub(crate) fn governing<'a>(all: &'a [Self], real: &Path) -> Option<&'a Self> {
        let covering = all.iter().filter(|it| real.starts_with(&it.real));
        covering.max_by_key(|it| (it.real.components().count(), it.read_only))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_innermost_directory_decides_and_read_only_wins_a_tie() {
        let all = [("/a", true), ("/a/b", false), ("/c", true), ("/c", false)]
            .map(|(path, read_only)| HostPath { given: path.into(), real: path.into(), read_only });
        let read_only = |path: &str| HostPath::governing(&all, Path::new(path)).map(|it| it.read_only);
        assert_eq!(
            ["/a/x", "/a/b/x", "/a/bb", "/c", "/ab"].map(read_only),
            [Some(true), Some(false), Some(true), Some(true), None]
        );
    }
}
