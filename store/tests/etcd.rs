//! What only etcd can do to a store: lose members, lose its quorum, fill up, and have other writers.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::time::Duration;

use harness::{Etcd, WAIT_LIMIT};
use muster_store::{CommitError, Committed, Contents, EtcdConfig, Store, Txn};
use nix::sys::signal::Signal;
use tokio::runtime::Builder;

async fn connect(etcd: &Etcd) -> Store {
    Store::connect(EtcdConfig::at(&etcd.url)).await.unwrap()
}

async fn put(store: &Store, key: &str, bytes: usize) -> Result<Committed, CommitError> {
    let mut txn = Txn::default();
    txn.put(key.into(), vec![b'x'; bytes].into());
    store.commit(txn).await
}

async fn until(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(WAIT_LIMIT, waiting)
        .await
        .unwrap_or_else(|_| panic!("gave up waiting until {what}"));
}

fn keys(store: &Store) -> Vec<String> {
    store.snapshot("").0.iter().map(|entry| entry.key.to_string()).collect()
}

#[tokio::test]
async fn catching_up_shows_what_another_process_wrote() {
    let Some(etcd) = Etcd::start() else { return };
    let (one, other) = (connect(&etcd).await, connect(&etcd).await);
    for _ in 0..50 {
        let version = put(&one, "a", 100_000).await.unwrap().first;
        other.catch_up().await.unwrap();
        assert_eq!(other.get("a").unwrap().version, version);
    }
}

#[tokio::test]
async fn a_replacement_reaches_other_processes_and_leaves_nothing_behind() {
    let Some(etcd) = Etcd::start() else { return };
    let (one, other) = (connect(&etcd).await, connect(&etcd).await);
    let mut client = etcd_client::Client::connect([&etcd.url], None).await.unwrap();
    client.put("/muster/data/7/interrupted", "000x", None).await.unwrap();
    put(&other, "old", 1).await.unwrap();
    let mut feed = other.snapshot("").1;
    one.replace(Contents::from([("new".into(), "1".into())]), 0).await.unwrap();

    other.catch_up().await.unwrap();
    assert_eq!(other.snapshot("").0, one.snapshot("").0);
    assert_eq!(keys(&other), ["new"]);
    assert!(feed.drain().is_err());
    let all = client.get("/muster/data/", Some(etcd_client::GetOptions::new().with_prefix())).await.unwrap();
    assert_eq!(all.count(), 1);
}

#[tokio::test]
async fn any_one_member_may_fail_and_without_a_quorum_writes_are_refused() {
    let Some(mut members) = Etcd::start_three() else { return };
    let config = EtcdConfig {
        urls: members.iter().map(|member| member.url.clone()).collect(),
        authority: Some(members[0].file("ca.pem")),
        identity: Some((members[0].file("client.pem"), members[0].file("client.key"))),
    };
    let store = Store::connect(config.clone()).await.unwrap();
    let mut feed = store.snapshot("").1;
    let lands = async |key: &str| until("a write lands", async || put(&store, key, 1).await.is_ok()).await;

    members[0].process.as_ref().unwrap().signal(Signal::SIGSTOP);
    lands("a").await;
    members[0].restart();
    members[1].process = None;
    lands("b").await;

    members[2].process = None;
    until("it notices", async || matches!(store.trouble(), Some(CommitError::Unavailable(_)))).await;
    let refusal = put(&store, "never", 1).await.unwrap_err().to_string();
    assert!(refusal.starts_with("the store takes no writes: etcd has no quorum"), "{refusal}");
    members[1].restart();
    until("it recovers unasked", async || store.trouble().is_none()).await;
    lands("c").await;
    assert_eq!(keys(&store), ["a", "b", "c"]);
    assert_eq!(feed.drain().unwrap().iter().filter(|change| change.before.is_none()).count(), 3);

    assert!(Store::connect(EtcdConfig { identity: None, ..config }).await.is_err());
}

#[tokio::test]
async fn a_quota_that_history_filled_is_won_back_and_one_that_data_filled_can_be_raised() {
    let Some(mut etcd) = Etcd::start() else { return };
    etcd.flags.push("--quota-backend-bytes=4000000".into());
    etcd.restart();
    let store = connect(&etcd).await;
    let is_full = async |key: &str| matches!(put(&store, key, 100_000).await, Err(CommitError::Full(_)));
    until("history fills it", async || is_full("rewritten").await).await;
    until("it makes room", async || store.trouble().is_none()).await;

    let too_much = (0..400).map(|n| (n.to_string().into(), vec![0; 100_000].into())).collect();
    assert!(matches!(store.replace(too_much, 0).await, Err(CommitError::Full(_))));
    assert_eq!(keys(&store), ["rewritten"]);
    until("it makes room again", async || store.trouble().is_none()).await;

    let mut acknowledged = 0;
    until("data fills it", async || {
        let outcome = put(&store, &format!("kept/{acknowledged}"), 100_000).await;
        acknowledged += usize::from(outcome.is_ok());
        acknowledged > 5 && matches!(outcome, Err(CommitError::Full(_)))
    })
    .await;
    etcd.flags.pop();
    etcd.launch();
    until("there is room", async || put(&store, "after", 1_000_000).await.is_ok()).await;
    let reopened = connect(&etcd).await;
    assert!((0..acknowledged).all(|n| reopened.get(&format!("kept/{n}")).is_some()));
    assert!(reopened.snapshot("").0 == store.snapshot("").0);
}

#[tokio::test]
async fn an_etcd_that_has_lost_its_data_is_not_written_to() {
    let Some(mut etcd) = Etcd::start() else { return };
    let store = connect(&etcd).await;
    put(&store, "a", 1).await.unwrap();
    etcd.process = None;
    std::fs::remove_dir_all(etcd.file("data")).unwrap();
    etcd.restart();
    until("it notices", async || store.trouble().is_some_and(|it| it.to_string().contains("lost writes")))
        .await;
    assert!(matches!(put(&store, "b", 1).await, Err(CommitError::Unavailable(_))));
}

#[test]
fn a_delete_at_the_revision_that_etcd_is_compacted_at_reaches_a_process_that_was_cut_off() {
    let Some(mut etcd) = Etcd::start() else { return };
    // A store does nothing while its runtime is not driven.
    let [near, far] = [(); 2].map(|()| Builder::new_current_thread().enable_all().build().unwrap());
    let one = near.block_on(connect(&etcd));
    near.block_on(put(&one, "doomed", 1)).unwrap();
    let other = far.block_on(connect(&etcd));
    assert_eq!(keys(&other), ["doomed"]);
    etcd.restart();

    near.block_on(async {
        until("etcd is back", async || one.catch_up().await.is_ok()).await;
        let mut txn = Txn::default();
        txn.delete("doomed".into());
        one.commit(txn).await.unwrap();
        let mut client = etcd_client::Client::connect([&etcd.url], None).await.unwrap();
        let revision = client.get("/muster/head", None).await.unwrap().kvs()[0].mod_revision();
        client.compact(revision, Some(etcd_client::CompactionOptions::new().with_physical())).await.unwrap();
    });
    far.block_on(until("it has caught up", async || other.catch_up().await.is_ok()));
    assert_eq!(keys(&other), [""; 0]);
}

#[tokio::test]
async fn a_value_that_was_overwritten_by_hand_is_not_taken_for_deleted() {
    let Some(etcd) = Etcd::start() else { return };
    let store = connect(&etcd).await;
    put(&store, "a", 1).await.unwrap();
    let mut client = etcd_client::Client::connect([&etcd.url], None).await.unwrap();
    client.put("/muster/data/0/a", "?", None).await.unwrap();
    until("it shows", async || store.get("a").unwrap().value == "?").await;

    let reopened = connect(&etcd).await;
    assert_eq!(reopened.page("", "", 2, reopened.version()).unwrap(), store.snapshot("").0);
    let mut txn = Txn::default();
    txn.check("a".into(), store.get("a").map(|entry| entry.version)).delete("a".into());
    reopened.commit(txn).await.unwrap();
}

#[tokio::test]
async fn what_is_past_the_lowered_limits_of_etcd_is_too_large_and_harms_no_other_write() {
    let Some(mut etcd) = Etcd::start() else { return };
    etcd.flags.extend(["--max-request-bytes=100000".into(), "--max-txn-ops=16".into()]);
    etcd.restart();
    let store = connect(&etcd).await;
    let mut many = Txn::default();
    for number in 0..32 {
        many.put(format!("many/{number}").into(), "1".into());
    }
    let outcomes = tokio::join!(
        put(&store, "a", 60_000),
        put(&store, "large", 200_000),
        put(&store, "huge", 1_000_000),
        store.commit(many),
        put(&store, "b", 60_000),
    );
    let errors = <[_; 5]>::from(outcomes).map(Result::err);
    let too_large = || Some(CommitError::TooLarge);
    assert_eq!(errors, [None, too_large(), too_large(), too_large(), None]);
    assert_eq!(keys(&store), ["a", "b"]);
    assert_eq!(store.trouble(), None);
}
