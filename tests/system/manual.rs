//! The manual: its links lead somewhere, and the tutorial prints what it shows.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{assert_has, example, muster, repository, small_cluster};

fn pages() -> Vec<PathBuf> {
    let files = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    files.filter(|file| file.extension().is_some_and(|it| it == "md")).collect()
}

fn read(page: &Path) -> String {
    fs::read_to_string(page).unwrap()
}

fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    read(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn the_readme_links_every_page_and_no_link_is_broken() {
    let readme = repository("README.md");
    for page in pages() {
        assert_has(&read(&readme), &[&format!("(docs/{})", page.file_name().unwrap().display())]);
    }
    for page in pages().into_iter().chain([readme]) {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let exists = target.exists() && (anchor.is_empty() || anchors(&target).contains(&anchor.into()));
            assert!(exists, "{} links to {link}", page.display());
        }
    }
}

#[test]
fn the_tutorial_prints_what_it_shows() {
    let tutorial = read(&repository("docs/tutorial.md"));
    let manifest = tutorial.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let shown = |output: &str, parts: &[&str]| {
        assert_has(output, parts);
        assert_has(&tutorial, parts);
    };
    let cluster = small_cluster();
    // A busy machine must not time the other three out.
    let slow = manifest.replace("timeout: 2s", "timeout: 15s").replace("sleep 5", "sleep 600");
    let failure = cluster.feed("apply --wait -f -", &slow).failed(1);
    shown(&failure, &["3 of 4 succeeded, 1 failed", "RetriesExhausted > ResourceLimitExceeded > Timeout"]);
    shown(&cluster.muster("logs job/shards").ok(), &["[shards/2] shard 2 on h1"]);

    let mended = slow.replace("timeout: 15s", "timeout: 1m");
    shown(
        &cluster.feed("plan -f -", &mended).ok(),
        &["job/shards would be configured\n  starts 1 task on h1"],
    );

    // The first of these holds some memory for a moment, which the second's status may then show for good.
    cluster.feed("apply -f -", &example("constraints.yaml")).ok();
    cluster.finished("any-of");
    let why = cluster.muster("why job/too-large").ok();
    shown(
        &why,
        &["  Memory: needs 1Ti, most free is 4Gi\n", "Closest miss: h1 (Memory: needs 1Ti, 4Gi free of 4Gi)"],
    );
    assert_has(&cluster.muster("logs shards").failed(2), &["write job/shards or task/shards"]);
}

#[test]
fn the_manual_pages_have_examples() {
    let directory = tempfile::tempdir().unwrap();
    muster(&format!("man {}", directory.path().display())).ok();
    assert_has(&read(&directory.path().join("muster-why.1")), &[".SH EXAMPLES\n  muster why job/hello"]);
    assert!(directory.path().join("muster-token-create.1").exists());
}

#[test]
fn every_source_file_that_the_architecture_names_exists() {
    let page = read(&repository("docs/architecture.md"));
    let quoted = page.split('`').skip(1).step_by(2);
    let files: Vec<_> = quoted.filter(|text| text.contains("/src/") && text.ends_with(".rs")).collect();
    assert!(files.len() > 40);
    for file in files {
        assert!(repository(file).is_file(), "{file} has moved");
    }
}
