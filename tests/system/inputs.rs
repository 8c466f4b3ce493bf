//! What a task is given: ConfigMaps, Secrets, users and ports; and its health check.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
};

use harness::{Cluster, eventually, loopback_address, until};
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::{
    AWAIT_GO, assert_has, chain,
    containers::{Dock, with},
    last_message, server, shell, small_cluster,
};

fn apply(cluster: &Cluster, kind: &str, name: &str, content: Value) {
    let object = with(json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}}), content);
    cluster.feed("apply", &object.to_string()).ok();
}

#[test]
fn a_job_waits_for_its_references_and_reads_them_when_an_attempt_starts() {
    let cluster = small_cluster();
    let task = json!({
        "command": shell("echo $APP_A $APP_B $C ${D-unset}"),
        "envFrom": [{"configMapRef": {"name": "settings"}, "prefix": "APP_"}],
        "env": [
            {"name": "APP_B", "value": "own"},
            {"name": "C", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "c"}}},
            {"name": "D", "valueFrom": {"configMapKeyRef": {"name": "absent", "key": "d", "optional": true}}},
        ],
    });
    cluster.create_job("a", json!({"task": task}));
    let waits_for = |what: &str| {
        cluster.status_when("a", |status| {
            chain(status) == "MissingReference" && last_message(status).contains(what)
        })
    };
    waits_for("ConfigMap settings");
    apply(
        &cluster,
        "ConfigMap",
        "settings",
        json!({"data": {"A": "first", "B": "b"}, "binaryData": {"X": "AP8K"}}),
    );
    apply(&cluster, "Secret", "keys", json!({"stringData": {"other": "x"}}));
    waits_for("the key c of Secret keys");
    apply(&cluster, "Secret", "keys", json!({"stringData": {"c": "hidden"}}));
    cluster.finished("a");
    assert_eq!(cluster.muster("logs job/a").ok(), "first own hidden unset\n");

    apply(&cluster, "ConfigMap", "settings", json!({"data": {"A": "second"}}));
    assert_eq!(cluster.finished("a")["run"], 1);
    cluster.muster("rerun job/a").ok();
    cluster.finished("a");
    assert_eq!(cluster.muster("logs job/a").ok(), "second own hidden unset\n");
}

#[test]
fn a_throw_away_cluster_does_not_wait_for_a_reference_that_cannot_come() {
    let task = json!({"command": ["true"], "envFrom": [{"secretRef": {"name": "keys"}}]});
    let job = json!({"apiVersion": "muster.dev/v1", "kind": "Job", "metadata": {"name": "a"}, "spec": {"task": task}});
    assert_has(&server().feed("run", &job.to_string()).failed(1), &["MissingReference", "Secret keys"]);
}

#[test]
fn secrets_reach_the_container_and_neither_disk_nor_status_nor_logs() {
    let Some(dock) = Dock::start(&["--log-level=trace"]) else { return };
    apply(&dock, "Secret", "keys", json!({"stringData": {"token": "tangerine"}}));
    apply(&dock, "ConfigMap", "files", json!({"data": {"a.conf": "text\n"}, "binaryData": {"b": "AP8K"}}));
    let mut task = dock.task(&format!(
        r#"test "$T" = "$(cat /keys/token)" && ! touch /keys/x && cat /etc/app/* > $SHARED/files; echo > $SHARED/up
           {AWAIT_GO}"#
    ));
    let from_secret = json!({"name": "T", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "token"}}});
    task["env"].as_array_mut().unwrap().push(from_secret.clone());
    let mounts = [
        json!({"mountPath": "/keys", "secret": "keys"}),
        json!({"mountPath": "/etc/app", "configMap": "files"}),
    ];
    task["mounts"].as_array_mut().unwrap().extend(mounts);
    dock.create_job("a", json!({"task": task}));
    dock.trace("up");
    assert_eq!(fs::read(dock.path("shared/files")).unwrap(), b"text\n\0\xff\n");
    dock.run_task("b", json!({"command": ["$(T)"], "env": [from_secret]}));

    let files =
        WalkDir::new(dock.path("h1/tasks")).into_iter().flatten().filter(|it| it.file_type().is_file());
    let on_disk =
        files.map(|file| String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default()).into());
    let shown = [Cluster::TASKS, Cluster::JOBS].map(|path| dock.api.get(path).to_string());
    assert!(!on_disk.chain(shown).chain([dock.agents["h1"].stderr()]).any(|text| text.contains("tangerine")));
}

#[test]
fn one_mount_can_lie_within_another_and_hold_the_command() {
    let Some(dock) = Dock::start(&[]) else { return };
    apply(
        &dock,
        "ConfigMap",
        "files",
        json!({"data": {"run": "#!/bin/sh\ncat /app/keys/a; ! touch /app/x 2>&-"}}),
    );
    apply(&dock, "Secret", "keys", json!({"stringData": {"a": "inner\n"}}));
    let mounts =
        json!([{"mountPath": "/app/keys/", "secret": "keys"}, {"mountPath": "/app", "configMap": "files"}]);
    assert_eq!(
        dock.output("a", with(dock.task(""), json!({"command": ["/app/run"], "mounts": mounts}))),
        "inner\n"
    );

    let mounts = json!([{"mountPath": "/bin/busybox", "configMap": "files"}]);
    let status = &dock.run_task("b", with(dock.task(""), json!({"mounts": mounts})))["status"];
    assert_has(last_message(status), &["the image has a file there"]);
}

#[test]
fn a_process_runs_as_an_allowed_user_and_only_in_its_groups() {
    if !harness::root() {
        return;
    }
    let mut cluster = server();
    cluster.agent("h1", &["--allow-user=daemon"]);
    cluster.run_task("allowed", json!({"command": ["id", "-un"], "user": "daemon"}));
    assert_eq!(cluster.muster("logs job/allowed").ok(), "daemon\n");
    let status = &cluster.run_task("group", json!({"command": ["true"], "user": "daemon:0"}))["status"];
    assert!(chain(status).ends_with("InvalidTask"), "{status}");
    assert_has(last_message(status), &["not in the group"]);
}

#[test]
fn each_task_gets_a_port_of_its_own_and_is_ready_when_it_answers() {
    let Some(dock) = Dock::start(&["--address", &loopback_address().to_string()]) else { return };
    let script =
        "echo $MUSTER_INSTANCE > /tmp/index.html; exec httpd -f -h /tmp -p $MUSTER_ADDRESS:$MUSTER_PORT_HTTP";
    let fields = json!({"ports": [{"name": "http"}], "healthCheck": {"http": {"port": "http"}}});
    dock.create_job("a", json!({"instances": 2, "task": with(dock.task(script), fields)}));
    let tasks = eventually("both are ready", || {
        Some(dock.tasks("a"))
            .filter(|tasks| tasks.iter().filter(|it| it["status"]["ready"] == true).count() == 2)
    });
    for task in tasks {
        let address =
            format!("{}:{}", task["status"]["address"].as_str().unwrap(), task["status"]["ports"]["http"]);
        let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.ends_with(&format!("\r\n{}\n", task["spec"]["instance"])), "{answer}");
    }
}

#[test]
fn a_fixed_port_goes_to_one_task_at_a_time_and_not_while_a_stranger_has_it() {
    let (mut cluster, stranger) = (server(), TcpListener::bind((loopback_address(), 0)).unwrap());
    let address = stranger.local_addr().unwrap();
    cluster.agent("h1", &[]);
    let task = json!({"ports": [{"name": "a", "port": address.port()}]});
    cluster.submit("a", AWAIT_GO, json!({"instances": 2, "task": task}));
    until("it is declined", || {
        cluster.tasks("a").iter().any(|it| chain(&it["status"]) == "LaunchAborted > Declined")
    });
    drop(stranger);
    until("one runs", || cluster.tasks("a").iter().any(|it| it["status"]["state"] == "Running"));
    cluster.status_when("a", |status| chain(status) == "Unschedulable > InsufficientResources > Ports");
    cluster.release("go");
    assert_eq!(cluster.finished("a")["succeeded"], 2);
}

#[test]
fn a_failing_health_check_ends_the_task() {
    let cluster = small_cluster();
    let check = json!({"command": shell(r#"[ ! -e "$SHARED/go" ]"#), "interval": "3s", "failures": 2});
    cluster.submit("command", "sleep 600", json!({"task": {"healthCheck": check}}));
    let check = json!({"tcp": {"port": "a"}, "interval": "100ms", "startPeriod": "300ms"});
    cluster.submit("tcp", "sleep 600", json!({"task": {"ports": [{"name": "a"}], "healthCheck": check}}));
    cluster.submit("patient", "sleep 600", json!({"task": {"healthCheck": {"command": ["false"]}}}));
    until("it is ready", || cluster.tasks("command").iter().any(|task| task["status"]["ready"] == true));
    cluster.release("go");
    until("the failure shows", || {
        cluster.muster("why job/patient").ok().contains("last health check: \"false\" exited with code 1")
    });
    for (job, message) in
        [("command", "2 in a row; the last: \"sh\" exited with code 1"), ("tcp", "connection refused")]
    {
        let status = cluster.finished(job);
        assert_eq!(chain(&status), "RetriesExhausted > HealthCheckFailed");
        assert_has(last_message(&status), &[message]);
    }
}
