//! Tests that this machine cannot run. Each says so at once, and is noted for the summary at the end.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fs::{self, File},
    io::{self, ErrorKind, Write},
    os::unix::process::parent_id,
    path::PathBuf,
    thread,
};

/// The test programs of one run lie in one directory, and have the same cargo as their parent.
fn notes_file() -> PathBuf {
    env::current_exe().unwrap().with_file_name(format!("skipped-by-{}", parent_id()))
}

/// Says that the test is skipped, past the test runner's capture. With `MUSTER_TEST_NO_SKIP` it fails.
pub fn skip(lacking: &str) {
    assert!(env::var_os("MUSTER_TEST_NO_SKIP").is_none(), "this test needs {lacking}");
    let test = thread::current().name().unwrap_or("").to_owned();
    io::stderr().write_all(format!("SKIPPED {test}: it needs {lacking}\n").as_bytes()).unwrap();
    let mut notes = File::options().create(true).append(true).open(notes_file()).unwrap();
    notes.write_all(format!("{test}\t{lacking}\n").as_bytes()).unwrap();
}

/// Words for the skips of this run so far, which are then forgotten.
pub fn summarize_skips() -> String {
    let notes = match fs::read_to_string(notes_file()) {
        Err(error) if error.kind() == ErrorKind::NotFound => return "No test was skipped.".into(),
        notes => notes.unwrap(),
    };
    fs::remove_file(notes_file()).unwrap();
    summary(&notes)
}

fn summary(notes: &str) -> String {
    let mut by_lack = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (test, lacking) in notes.lines().filter_map(|line| line.split_once('\t')) {
        by_lack.entry(lacking).or_default().insert(test);
    }
    let tests = by_lack.values().flatten().collect::<BTreeSet<_>>().len();
    let rows: String =
        by_lack.iter().map(|(lacking, tests)| format!("{:6}  {lacking}\n", tests.len())).collect();
    format!(
        "Skipped tests: {tests}. They need:\n{rows}As root on Debian, `.ci/run` installs all that and skips none."
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_test_that_lacks_two_things_counts_once() {
        let summary = super::summary("a\troot\na\tetcd in PATH\nb\troot\nb\troot\n");
        assert!(summary.starts_with("Skipped tests: 2. They need:\n     1  etcd in PATH\n     2  root\n"));
    }
}
