//! Data of format 1, which every release must carry on from. See `tests/fixtures/format-1`.

use std::{fs, path::PathBuf, process::Command};

use harness::{Api, Cluster, Etcd, Process, loopback_address};
use serde_json::{Value, json};

use super::{code, names, text, with_token};
use crate::{assert_has, chain, repository, server};

fn fixture(name: &str) -> PathBuf {
    repository("tests/fixtures/format-1").join(name)
}

/// Puts a server with these flags in the place of the cluster's, after `prepare` has had its directory.
fn started_on(flags: &str, prepare: impl FnOnce(PathBuf)) -> Cluster {
    let mut cluster = server();
    cluster.server = None;
    fs::remove_dir_all(cluster.path("server")).unwrap();
    fs::create_dir(cluster.path("server")).unwrap();
    prepare(cluster.path("server"));
    let server =
        cluster.background(&format!("server --data-dir=server --listen={}:7440{flags}", loopback_address()));
    cluster.server.insert(server).prints("serving at");
    cluster
}

fn assert_carries_on(mut cluster: Cluster) {
    cluster.api = Api::from_kubeconfig(&cluster.path("server/kubeconfig"));
    let user = with_token(&cluster.api, fs::read_to_string(fixture("token")).unwrap().trim());
    assert_eq!(names(&user, "/apis/muster.dev/v1/namespaces/red/quotas"), ["limit"]);
    assert_eq!(names(&user, "/apis/muster.dev/v1/namespaces/red/cronjobs"), ["nightly"]);
    assert_eq!(code(&user, "GET", Cluster::JOBS), 403);

    cluster.muster("delete agent/old").ok();
    cluster.agent("new", &["--offer=cpu=4,memory=4Gi"]);
    for job in ["later", "half", "gang", "done"] {
        assert_eq!(cluster.finished(job)["phase"], "Succeeded", "{job}");
    }
    cluster.status_when("service", |status| status["ready"] == 1);
    assert_eq!(chain(&cluster.finished("failed")), "RetriesExhausted > ExecutorTerminated > NonZeroExit");
    assert_eq!(cluster.finished("half")["failures"], json!({"counted": 0, "uncounted": 1}));
    assert_has(&cluster.muster("logs job/half --instance=3").ok(), &["grün swordfish"]);

    // Of `half`, instances 2 and 3; the gang's two; `later`; and nothing that had ended.
    let metrics = cluster.api.send("GET", "/metrics", &Value::Null).text;
    assert_has(metrics.lines().find(|line| line.contains(r#"cause="Completed""#)).unwrap(), &["} 5"]);
    assert!(!cluster.server.as_ref().unwrap().stderr().contains("unreadable"));
}

#[test]
fn an_embedded_store_opens() {
    assert_carries_on(started_on("", |directory| {
        fs::copy(fixture("store.db"), directory.join("store.db")).unwrap();
    }));
}

#[test]
fn a_backup_is_restored() {
    let cluster = server();
    fs::copy(fixture("backup.jsonl"), cluster.path("backup")).unwrap();
    cluster.muster("restore backup").ok();
    assert_carries_on(cluster);
}

/// The same entries, laid out as format 1 has them in etcd.
#[test]
fn an_etcd_opens() {
    let Some(etcd) = Etcd::start() else { return };
    let backup = fs::read_to_string(fixture("backup.jsonl")).unwrap();
    let lines = backup.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let entries = lines.filter(|line| line["key"].is_string());
    let entries =
        entries.map(|entry| (format!("data/0/{}", text(&entry["key"])), format!("000{}", entry["value"])));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let mut client = etcd_client::Client::connect([&etcd.url], None).await.unwrap();
        for (key, value) in entries.chain([("era".into(), "1 0 0".into()), ("head".into(), "000".into())]) {
            client.put(format!("/muster/{key}"), value, None).await.unwrap();
        }
    });
    assert_carries_on(started_on(&format!(" --etcd={}", etcd.url), drop));
}

#[test]
fn an_agents_data_directory_opens() {
    let mut cluster = server();
    fs::copy(fixture("agent/backup.jsonl"), cluster.path("backup")).unwrap();
    cluster.muster("restore backup").ok();
    cluster.api = Api::from_kubeconfig(&cluster.path("server/kubeconfig"));
    let fingerprint =
        |cluster: &Cluster| cluster.api.items(Cluster::AGENTS)[0]["status"]["fingerprint"].take();
    let before = fingerprint(&cluster);
    Process::start(Command::new("cp").arg("-R").arg(fixture("agent/data")).arg(cluster.path("old")))
        .finish()
        .ok();
    cluster.agent("old", &[]);

    assert_eq!(fingerprint(&cluster), before);
    assert_eq!(cluster.muster("logs job/done").ok(), "grün\n");
    assert_eq!(cluster.muster("logs job/failed").ok(), "broken\n");
    assert_eq!(cluster.run_task("new", json!({"command": ["true"]}))["status"]["state"], "Succeeded");
}
