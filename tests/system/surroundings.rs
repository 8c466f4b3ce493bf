//! What a task sees, however its agent was started.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use harness::{Cluster, program, root, until};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};

use crate::{
    AWAIT_GO, assert_has,
    containers::{Dock, with},
    leftovers, muster_after, server, shell, small_cluster,
};

/// Runs a script that has to succeed, and returns what it printed.
#[track_caller]
fn output(cluster: &Cluster, job: &str, script: &str, task: Value) -> String {
    let status = cluster.run_task(job, with(task, json!({"command": shell(script)})))["status"].take();
    let output = cluster.muster(&format!("logs job/{job}")).ok();
    assert_eq!(status["state"], "Succeeded", "{status}\n{output}");
    output
}

const USES_OWN_PATHS: &str = r#"set -e; echo 'echo ran' > x.sh; sh "$(pwd)/x.sh"; stat -c %a x.sh
                                ln x.sh "$TMPDIR/x"; ln x.sh "$HOME/x""#;

#[test]
fn under_any_umask_a_task_runs_what_it_wrote() {
    if !root() {
        return;
    }
    let mut cluster = server();
    for mask in ["027", "077", "000"] {
        cluster.agent_from(muster_after(&cluster, &format!("umask {mask}")), &format!("h{mask}"), &[]);
        let script = format!("{USES_OWN_PATHS}; readlink /proc/self/ns/mnt");
        let mounts = fs::read_link("/proc/self/ns/mnt").unwrap();
        assert_eq!(
            output(&cluster, &format!("a{mask}"), &script, json!({})),
            format!("ran\n644\n{}\n", mounts.display())
        );
        cluster.muster(&format!("cordon h{mask}")).ok();
    }
}

#[test]
fn a_task_reaches_its_own_files_beneath_a_directory_that_is_closed_to_it() {
    if !root() {
        return;
    }
    let cluster = small_cluster();
    fs::set_permissions(cluster.path(""), Permissions::from_mode(0o700)).unwrap();
    let script = format!("{USES_OWN_PATHS}; cd {}; ls . h1", cluster.path("").display());
    assert_eq!(output(&cluster, "a", &script, json!({})), "ran\n644\n.:\nh1\n\nh1:\ntasks\n");
    leftovers::assert_none(&cluster, "a");
}

#[test]
fn a_task_has_the_same_settings_however_its_agent_was_started() {
    let Some(mut dock) = Dock::without_agent() else { return };
    let script = "grep -E '^(Umask|Sig(Blk|Ign)|Cap(Inh|Amb|Eff))' /proc/self/status; ls /proc/self/fd
                  cd /proc/$$; cat limits oom_score_adj personality timerslack_ns
                  cut -d ' ' -f 19,40,41 stat; busybox ionice -p $$";
    let settings = |dock: &Dock, job: &str| {
        let process = json!({"command": shell(script)});
        [("process", process), ("container", dock.task(script))]
            .map(|(kind, task)| dock.output(&format!("{job}-{kind}"), task))
    };
    dock.start_agent("h1", &[]);
    let usual = settings(&dock, "usual");
    let odd = r#"umask 077; trap '' HUP USR1 ALRM TSTP XFSZ 40; exec 7</dev/null
        echo 900 > /proc/$$/oom_score_adj; echo 7000000 > /proc/$$/timerslack_ns
        exec prlimit --stack=4000000: --core=99: --cpu=9000: --fsize=900000000000: --nproc=5000: --memlock=0: \
            nice -n 3 ionice -c 2 -n 7 chrt --batch 0 setarch -R \
            setpriv --inh-caps +net_admin --ambient-caps +net_admin --securebits +no_setuid_fixup "$0" "$@""#;
    let registry = format!("--insecure-registry={}", dock.registry.host);
    let command = muster_after(&dock, odd);
    dock.cluster.agent_from(command, "h1", &[&registry, "--allow-host-path=shared"]);
    assert_eq!(settings(&dock, "odd"), usual);
    assert_has(&usual[0], &["Umask:\t0022", "SigIgn:\t0000000000000000", "\n0 0 0\n"]);
}

#[test]
fn a_process_has_a_home_and_room_for_temporary_files() {
    let (Some(_), Some(_), true) = (program("git"), program("python3"), root()) else { return };
    let mut cluster = server();
    cluster.agent("h1", &["--offer=cpu=4,memory=4Gi", "--allow-user=root"]);
    // A manager listens on a socket in TMPDIR, whose path has to be short.
    let script = r#"set -e; git config --global --get a.b || git config --global a.b c
        /usr/bin/python3 -c 'import multiprocessing; multiprocessing.Manager()'
        touch "$TMPDIR/file"; echo $USER $MUSTER_CPUS $(MUSTER_CPUS) $(ls -A); echo "$TMPDIR""#;
    for (job, task, wanted) in [
        ("first", json!({}), "nobody 1 1"),
        ("next", json!({"resources": {"cpu": "2100m"}, "workingDir": cluster.path("shared")}), "nobody 3 3"),
    ] {
        let output = output(&cluster, job, script, task);
        let (first, tmp) = output.trim_end().split_once('\n').unwrap();
        assert_eq!(first, wanted);
        assert!(fs::symlink_metadata(Path::new(tmp).parent().unwrap()).is_err());
    }

    let script = "echo $HOME $USER $TMPDIR $MUSTER_CPUS";
    let own = ["HOME", "USER", "TMPDIR", "MUSTER_CPUS"].map(|name| json!({"name": name, "value": "own"}));
    assert_eq!(output(&cluster, "own", script, json!({"env": own})), "own own own own\n");
    assert_has(&output(&cluster, "root", script, json!({"user": "0"})), &["/root root "]);

    let task =
        json!({"command": shell("head -c 4000000 /dev/zero > $TMPDIR/big"), "resources": {"disk": "1Mi"}});
    assert!(crate::chain(&cluster.run_task("big", task)["status"]).ends_with("OutOfDisk"));
}

#[test]
fn the_link_to_a_tasks_files_goes_even_if_its_executor_dies() {
    let cluster = small_cluster();
    cluster.submit("a", &format!("dirname $TMPDIR > $SHARED/$MUSTER_ATTEMPT; {AWAIT_GO}"), json!({}));
    let link = cluster.trace("1");
    assert!(Path::new(link.trim_end()).is_symlink());
    let executor = leftovers::executor_of(cluster.tasks("a")[0]["metadata"]["uid"].as_str().unwrap());
    kill(Pid::from_raw(executor.unwrap()), Signal::SIGKILL).unwrap();
    until("the link is gone", || !Path::new(link.trim_end()).is_symlink());
    cluster.release("go");
    cluster.finished("a");
}

#[test]
fn a_container_has_the_default_variables_unless_its_image_sets_them() {
    let Some(dock) = Dock::start(&[]) else { return };
    let task = dock.task("echo $HOME $USER $TMPDIR $MUSTER_CPUS; touch $TMPDIR/file");
    let layer =
        harness::Layer::default().file("etc/passwd", 0o644, "app:x:7:8::/srv:").file(".wh.tmp", 0, "");
    let bare = dock.push("bare:1", json!({"User": "7"}), &[layer.gzip()]);
    assert_eq!(dock.output("a", with(task.clone(), json!({"image": bare}))), "/srv app /tmp 1\n");
    let set =
        dock.push("set:1", json!({"Env": ["HOME=/h", "USER=u", "TMPDIR=/dev/shm", "MUSTER_CPUS=9"]}), &[]);
    assert_eq!(dock.output("b", with(task, json!({"image": set}))), "/h u /dev/shm 9\n");
}
