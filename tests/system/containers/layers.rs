//! Layers as real tools make them.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    process::Command,
};

use harness::{Blob, Layer, program};
use serde_json::json;

use super::Dock;
use crate::{assert_has, chain, last_message, shell};

fn output(dock: &Dock, job: &str, layers: &[Blob], script: &str) -> String {
    dock.output(
        job,
        json!({"image": dock.push(&format!("{job}:1"), json!({}), layers), "command": shell(script)}),
    )
}

fn assert_refused(dock: &Dock, job: &str, layer: Blob, message: &str) {
    let task = json!({"image": dock.push(&format!("{job}:1"), json!({}), &[layer]), "command": ["true"]});
    let status = &dock.run_task(job, task)["status"];
    assert_eq!(chain(status), "ExecutorTerminated > LaunchFailed > InvalidTask");
    assert_has(last_message(status), &[message]);
}

#[test]
fn the_last_file_may_lack_its_padding_but_none_of_its_content() {
    let Some(dock) = Dock::start(&[]) else { return };
    let layer = Layer::default().file("last", 0o644, "twelve bytes");
    assert_eq!(output(&dock, "whole", &[layer.clone().cut(500).gzip()], "cat /last"), "twelve bytes");
    assert_refused(&dock, "short", layer.cut(501).gzip(), "the archive ends within");
}

#[test]
fn the_bytes_and_not_the_media_type_tell_the_compression() {
    let Some(dock) = Dock::start(&[]) else { return };
    let [plain, gzip, zstd] = ["a", "b", "c"].map(|name| Layer::default().file(name, 0o644, name));
    let mut layers = [plain.plain(), gzip.gzip(), zstd.zstd()];
    [layers[0].media_type, layers[1].media_type, layers[2].media_type] =
        [layers[1].media_type, layers[2].media_type, layers[0].media_type];
    assert_eq!(output(&dock, "mixed", &layers, "cat /a /b /c"), "abc");
    assert_refused(&dock, "text", Layer::from_archive(vec![b'x'; 1000]).plain(), "not a tar archive");
}

#[test]
fn an_attribute_may_hold_newlines_and_the_records_after_it_count() {
    let Some(dock) = Dock::start(&[]) else { return };
    let value = b"\n\n9 uid=9\n";
    let layer = Layer::default()
        .extensions(&[("SCHILY.xattr.user.a", value), ("path", b"named"), ("uid", b"3000000")])
        .file("unnamed", 0o644, "");
    assert_eq!(output(&dock, "a", &[layer.gzip()], "stat -c %u /named"), "3000000\n");
    let layers = fs::read_dir(dock.path("h1/images/layers")).unwrap();
    let file = layers.map(|layer| layer.unwrap().path().join("named")).find(|file| file.exists()).unwrap();
    let mut stored = [0; 64];
    let length = rustix::fs::getxattr(file, "user.a", &mut stored).unwrap();
    assert_eq!(&stored[..length], value);
}

#[test]
fn directories_keep_their_times_whatever_is_added_or_removed_in_them() {
    let Some(dock) = Dock::start(&[]) else { return };
    let lower = ["a", "b", "c", "d"].into_iter().fold(Layer::default().modified_at(1000), |layer, name| {
        layer.directory(name, 0o755).file(&format!("{name}/old"), 0o644, "")
    });
    let upper = Layer::default()
        .modified_at(2000)
        .file("b/implied/new", 0o644, "")
        .file("c/.wh.old", 0, "")
        .directory("d", 0o755)
        .file("d/.wh..wh..opq", 0, "")
        .extensions(&[("mtime", b"3000.5")])
        .file("d/new", 0o644, "");
    let times = output(&dock, "a", &[lower.gzip(), upper.gzip()], "echo $(stat -c %Y /a /b /c /d /d/new)");
    assert_eq!(times, "1000 1000 1000 2000 3000\n");
}

#[test]
fn long_names_and_sparse_files_come_out_as_gnu_tar_put_them_in() {
    let (Some(dock), Some(tar)) = (Dock::start(&[]), program("tar")) else { return };
    let directory = tempfile::tempdir().unwrap();
    let name = "n".repeat(150);
    let file = File::create(directory.path().join(&name)).unwrap();
    (1..60).for_each(|part| file.write_all_at(b"data", part << 16).unwrap());
    file.set_len(4 << 20).unwrap();
    std::os::unix::fs::symlink(&name, directory.path().join("link")).unwrap();
    let sum = Command::new("md5sum").arg("link").current_dir(&directory).output().unwrap().stdout;
    for (job, flags) in [
        ("gnu", "--format=gnu --sparse"),
        ("pax-0", "--format=pax --sparse-version=0.0"),
        ("pax-1", "--format=pax --sparse-version=0.1"),
        ("pax-2", "--format=pax --sparse-version=1.0"),
    ] {
        let mut command = Command::new(&tar);
        let archive = command.args(flags.split(' ')).args(["-cf-", "."]).current_dir(&directory).output();
        let archive = archive.unwrap().stdout;
        assert!((1..1 << 20).contains(&archive.len()), "it is not sparse");
        let layer = Layer::from_archive(archive).gzip();
        assert_eq!(output(&dock, job, &[layer], "cd /; busybox md5sum link").as_bytes(), sum, "{job}");
    }
}

#[test]
fn an_attribute_that_is_too_large_is_not_the_disks_fault() {
    let Some(dock) = Dock::start(&[]) else { return };
    let layer = Layer::default().extensions(&[("SCHILY.xattr.user.a", &[b'x'; 60_000])]).file("a", 0o644, "");
    let task = json!({"image": dock.push("a:1", json!({}), &[layer.gzip()]), "command": ["true"]});
    dock.create_job("a", json!({"retry": {"maxInfrastructureFailures": 1}, "task": task}));
    // Some file systems have room for it.
    let status = dock.finished("a");
    assert!(status["phase"] == "Succeeded" || chain(&status).ends_with("InvalidTask"), "{status}");
}
