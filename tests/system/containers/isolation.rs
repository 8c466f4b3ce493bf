//! What a container can and cannot reach.

use std::{fs, os::unix::fs::symlink, process::Command};

use harness::Process;
use serde_json::json;

use super::{Dock, with};
use crate::{MUSTER, assert_has, chain, last_message, leftovers};

#[test]
fn a_container_sees_neither_the_hosts_files_nor_its_processes() {
    let Some(dock) = Dock::start(&[]) else { return };
    let script = format!(
        "for kind in pid mnt ipc uts net; do readlink /proc/self/ns/$kind; done
         ls {}; echo /proc/[0-9]*; echo /*; echo /dev/*; echo private > /bin/mark",
        dock.path("server/kubeconfig").display()
    );
    let output = dock.output("a", dock.task(&script));
    for (kind, is_shared) in [("pid", false), ("mnt", false), ("ipc", false), ("uts", false), ("net", true)] {
        let own = fs::read_link(format!("/proc/self/ns/{kind}")).unwrap();
        assert_eq!(output.contains(own.to_str().unwrap()), is_shared, "{kind} in {output}");
    }
    assert_has(
        &output,
        &[
            "kubeconfig: No such file or directory",
            "\n/proc/1 /proc/2\n/bin /dev /etc /proc /shared /sys /tmp\n",
            "\n/dev/fd /dev/full /dev/mqueue /dev/null /dev/ptmx /dev/pts /dev/random /dev/shm /dev/stderr \
             /dev/stdin /dev/stdout /dev/tty /dev/urandom /dev/zero\n",
        ],
    );
    dock.output("b", dock.task("test ! -e /bin/mark"));
    leftovers::assert_none(&dock, "a");
}

#[test]
fn root_in_a_container_has_few_privileges_and_is_refused_a_filtered_call() {
    let Some(dock) = Dock::start(&[]) else { return };
    // A user namespace takes no capability, so only the filter can refuse it.
    let script = "grep -E '^(Uid|CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status; unshare -U true
                  mknod /tmp/null c 1 3; test -w /proc/sys/kernel/hostname || echo sealed
                  for file in $(find /sys/fs/cgroup -name pids.max); do cat $file; echo max > $file; done; true";
    assert_has(
        &dock.output("a", dock.task(script)),
        &[
            "Uid:\t0\t",
            "CapEff:\t00000000a00405fb\nCapBnd:\t00000000a80425fb\nNoNewPrivs:\t1\nSeccomp:\t2\n",
            "unshare: unshare(0x10000000): Operation not permitted",
            "mknod: /tmp/null: Operation not permitted",
            "4096\n",
            "pids.max: Read-only file system",
        ],
    );
}

#[test]
fn names_resolve_as_on_the_host_and_shared_memory_works() {
    let Some(dock) = Dock::start(&[]) else { return };
    let script = r#"test "$(hostname)" = "$MUSTER_TASK" && hostname -i >/dev/null && echo x > /dev/shm/x \
                    && grep -q ' /dev/shm tmpfs' /proc/mounts && cat /etc/resolv.conf"#;
    let output = dock.output("a", with(dock.task(script), json!({"user": "1000"})));
    assert_eq!(output, fs::read_to_string("/etc/resolv.conf").unwrap_or_default());
}

#[test]
fn host_paths_need_the_agents_permission() {
    let Some(dock) = Dock::start(&[]) else { return };
    symlink(dock.path("server"), dock.path("shared/link")).unwrap();
    let paths = ["shared/../server", "shared/link", "shared/../absent"].map(|path| dock.path(path));
    for (number, path) in paths.iter().enumerate() {
        let task = with(dock.task("true"), json!({"mounts": [{"mountPath": "/x", "hostPath": path}]}));
        let status = &dock.run_task(&format!("case-{number}"), task)["status"];
        assert_eq!(chain(status), "ExecutorTerminated > LaunchFailed > InvalidTask");
        assert_has(last_message(status), &["is not beneath any --allow-host-path"]);
    }

    fs::write(dock.path("shared/file"), "content\n").unwrap();
    let mounts = json!([
        {"mountPath": "/in/file", "hostPath": dock.path("shared/file"), "readOnly": true},
        {"mountPath": "/out", "hostPath": dock.path("shared")},
    ]);
    let task = with(dock.task("echo more >> /in/file; cat /in/file > /out/copy"), json!({"mounts": mounts}));
    assert_has(&dock.output("allowed", task), &["Read-only file system"]);
    assert_eq!(dock.trace("copy"), "content\n");
}

#[test]
fn two_tasks_get_different_devices_and_a_third_waits() {
    let devices = ["--device=example.com/gpu=a:/dev/kmsg", "--device=example.com/gpu=b:/dev/console"];
    let Some(dock) = Dock::start(&devices) else { return };
    let script = format!(
        r#"echo $MUSTER_DEVICES_GPU $(ls /dev/kmsg /dev/console 2>/dev/null) > $SHARED/$MUSTER_INSTANCE; {}"#,
        crate::AWAIT_GO
    );
    let task = with(dock.task(&script), json!({"resources": {"example.com/gpu": 1}}));
    dock.create_job("a", json!({"instances": 3, "task": task}));
    assert_eq!([dock.trace("0"), dock.trace("1")], ["a /dev/kmsg\n", "b /dev/console\n"]);
    dock.status_when("a", |status| chain(status) == "Unschedulable > InsufficientResources > Custom");
    dock.release("go");
    assert_eq!(dock.finished("a")["succeeded"], 3);
}

#[test]
fn a_stop_reaches_the_command_as_sigterm_or_as_the_images_own_signal() {
    let Some(dock) = Dock::start(&[]) else { return };
    for (job, signal, config) in
        [("usual", "TERM", json!({})), ("own", "QUIT", json!({"StopSignal": "SIGQUIT"}))]
    {
        let script =
            format!("trap 'echo > $SHARED/{signal}; exit' {signal}; echo > $SHARED/{job}; sleep 600 & wait");
        let image = dock.push(&format!("{job}:1"), config, &[]);
        dock.create_job(job, json!({"task": with(dock.task(&script), json!({"image": image}))}));
        dock.trace(job);
        dock.muster(&format!("delete job/{job}")).ok();
        dock.trace(signal);
    }
}

#[test]
fn the_example_runs_in_a_throw_away_cluster() {
    let Some(dock) = Dock::without_agent() else { return };
    let manifest = crate::example("container.yaml").replace("busybox:1.36", &dock.image("busybox:1"));
    fs::write(dock.path("job.yaml"), manifest).unwrap();
    let mut command = Command::new(MUSTER);
    command.args(["run", "--insecure-registry", &dock.registry.host, "-f"]).arg(dock.path("job.yaml"));
    assert_eq!(Process::start(&mut command).finish().ok(), "hello from a container, as user 1000\n");
}
