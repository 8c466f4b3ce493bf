//! What an agent's flags let tasks do to its host.

use std::{fs, path::Path};

use harness::{Cluster, eventually, until};
use nix::sys::signal::Signal;
use serde_json::json;

use super::{Dock, with};
use crate::{MUSTER, assert_has, chain, last_message, muster};

#[test]
fn an_agent_declines_what_its_flags_forbid_even_if_it_was_placed_there() {
    let Some(mut dock) = Dock::without_agent() else { return };
    fs::create_dir(dock.path("data")).unwrap();
    let generous = ["--allow-user=root", "--allow-host-path=data"];
    let mounting = json!({"mounts": [{"mountPath": "/x", "hostPath": dock.path("data")}]});
    let cases = [
        ("user", json!({"command": ["true"], "user": "root"}), "process", "--allow-user root"),
        ("path", with(dock.task("true"), mounting), "container", "not beneath any --allow-host-path"),
        ("process", json!({"command": ["true"]}), "container", "--runtimes leaves out process"),
        ("container", dock.task("true"), "process", "--runtimes leaves out container"),
    ];
    for (job, task, runtime, message) in cases {
        dock.start_agent("h1", &generous);
        let status = format!("{}/h1", Cluster::AGENTS);
        until("it offers both", || dock.api.get(&status)["status"]["runtimes"][1] == "Container");
        dock.agents["h1"].signal(Signal::SIGSTOP);
        dock.create_job(job, json!({"task": task}));
        let name = eventually("it is placed", || dock.tasks(job).pop())["metadata"]["name"].take();
        dock.start_agent("h1", &["--runtimes", runtime]);
        let path = format!("{}/{}", Cluster::TASKS, name.as_str().unwrap());
        let status = eventually("it has ended", || {
            Some(dock.api.get(&path)["status"].take()).filter(|status| status["fault"].is_string())
        });
        assert_eq!(chain(&status), "LaunchAborted > Declined", "{job}");
        assert_has(last_message(&status), &[message]);
        dock.muster(&format!("delete job/{job}")).ok();
    }
    assert_has(&muster("agent --join=x --runtimes=vm").failed(2), &["write process, container"]);
}

#[test]
fn a_writable_host_path_gets_a_warning_and_each_of_three_flags_closes_the_gap() {
    let Some(mut dock) = Dock::start(&[]) else { return };
    let warns = |dock: &Dock| dock.agents["h1"].stderr().contains("setuid");
    let gains_privileges = |dock: &Dock, job| {
        dock.output(job, json!({"command": ["grep", "NoNewPrivs", "/proc/self/status"]}))
            == "NoNewPrivs:\t0\n"
    };
    assert!(warns(&dock) && gains_privileges(&dock, "open"));

    dock.start_agent("h1", &["--no-new-privileges"]);
    assert!(!warns(&dock) && !gains_privileges(&dock, "closed"));

    dock.start_agent("h1", &["--runtimes=container"]);
    assert!(!warns(&dock));
    dock.output("container", dock.task("true"));

    dock.start_agent("h1", &["--allow-host-path=shared:ro"]);
    assert!(!warns(&dock));
    assert_has(&dock.output("write", dock.task("! touch /shared/file")), &["Read-only file system"]);
}

#[test]
fn a_read_only_directory_stays_so_within_a_writable_one() {
    let Some(mut dock) = Dock::without_agent() else { return };
    fs::create_dir_all(dock.path("shared/sets/fixed/out")).unwrap();
    dock.start_agent(
        "h1",
        &["--allow-host-path=shared/sets/fixed:ro", "--allow-host-path=shared/sets/fixed/out"],
    );
    let mounts = json!([
        {"mountPath": "/shared", "hostPath": dock.path("shared")},
        {"mountPath": "/out", "hostPath": dock.path("shared/sets/fixed/out")},
    ]);
    let script = "touch /shared/a /shared/sets/a /out/a && ! touch /shared/sets/fixed/a \
                  && ! busybox mv /shared/sets /shared/moved";
    let output = dock.output("a", with(dock.task(script), json!({"mounts": mounts})));
    assert_has(&output, &["Read-only file system", "busy"]);
}

#[test]
fn file_systems_beneath_a_host_path_are_shown_with_the_same_flags() {
    let Some(mut dock) = Dock::without_agent() else { return };
    let script = r#"cd shared; mkdir open sealed; mount -t tmpfs -o noexec none open; mount -t tmpfs none sealed
                    echo one > open/file; echo two > sealed/file; mount -o remount,bind,ro sealed
                    cd ..; exec "$0" "$@""#;
    let mut command = dock.client(Path::new("unshare"));
    command.args(["--mount", "sh", "-ec", script, MUSTER]);
    let registry = format!("--insecure-registry={}", dock.registry.host);
    dock.cluster.agent_from(command, "h1", &[&registry, "--allow-host-path=shared"]);
    let mounts = json!([
        {"mountPath": "/rw", "hostPath": dock.path("shared")},
        {"mountPath": "/ro", "hostPath": dock.path("shared"), "readOnly": true},
        {"mountPath": "/top", "hostPath": dock.path("shared/open")},
    ]);
    let script = "cat /rw/*/file /ro/*/file; touch /rw/open/new && ! touch /ro/open/newer \
                  && cut -d ' ' -f 5,6 /proc/self/mountinfo";
    assert_has(
        &dock.output("a", with(dock.task(script), json!({"mounts": mounts}))),
        &[
            "one\ntwo\none\ntwo\n",
            "/rw/open rw,nosuid,nodev,noexec",
            "/rw/sealed ro,nosuid,nodev",
            "/ro/open ro,nosuid,nodev,noexec",
            "/top rw,nosuid,nodev,noexec",
        ],
    );
}
