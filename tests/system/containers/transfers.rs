//! Pulls over broken connections, through redirects and under rate limits.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use harness::Layer;
use serde_json::{Value, json};

use super::{
    Dock,
    credentials::task_with_password,
    front::{Conduct, Front},
};
use crate::{chain, last_message};

/// An agent that reaches the registry through a front.
fn fronted() -> Option<(Dock, Front)> {
    let mut dock = Dock::without_agent()?;
    let front = Front::before(&dock.registry.host);
    dock.start_agent("h1", &["--insecure-registry", &front.host]);
    Some((dock, front))
}

fn task(front: &Front, image: &str) -> Value {
    json!({"image": format!("{}/{image}", front.host), "command": ["true"]})
}

fn retried(task: Value) -> Value {
    let backoff = json!({"initial": "100ms", "max": "100ms"});
    json!({"retry": {"maxInfrastructureFailures": 1000, "backoff": backoff}, "task": task})
}

/// Pushes an image, and returns the digest of its last layer, which has a megabyte.
fn push_large(dock: &Dock, name: &str) -> String {
    let last = Layer::default().file(name, 0o644, vec![1; 1_000_000]).plain();
    dock.push(&format!("{name}:latest"), json!({}), std::slice::from_ref(&last));
    last.digest()
}

#[test]
fn a_connection_that_keeps_breaking_is_resumed_within_the_attempt() {
    let Some((dock, front)) = fronted() else { return };
    front.on(push_large(&dock, "app"), || Conduct::Break(300_000));
    dock.create_job("a", retried(task(&front, "app")));
    dock.status_when("a", |status| status["phase"] == "Succeeded" || chain(status).contains("Unavailable"));
    assert_eq!(front.requests_for("range: bytes="), 3);
    assert_eq!(dock.finished("a")["phase"], "Succeeded");
}

#[test]
fn the_next_attempt_keeps_the_finished_layers_and_the_start_of_the_broken_one() {
    let Some((dock, front)) = fronted() else { return };
    let last = push_large(&dock, "app");
    let broken = last.clone();
    front.follow(move |head| match (head.contains(&broken), head.contains("range:")) {
        (true, false) => Conduct::Break(900_000),
        (true, true) => Conduct::HangUp,
        (false, _) => Conduct::Forward,
    });
    dock.create_job("a", retried(task(&front, "app")));
    dock.status_when("a", |status| status["failures"]["uncounted"].as_u64() >= Some(2));
    front.follow(|_| Conduct::Forward);
    assert_eq!(dock.finished("a")["phase"], "Succeeded");
    let downloads = |digest| front.requests_for(&format!("GET /v2/app/blobs/{digest}"));
    assert_eq!(downloads(dock.busybox.digest()), 1);
    assert_eq!(downloads(last), 1 + front.requests_for("range: bytes=899"));
}

#[test]
fn a_registry_that_serves_no_ranges_sends_the_layer_again() {
    let Some((dock, front)) = fronted() else { return };
    for (job, refusal) in [
        ("ignored", (|| Conduct::IgnoreRange) as fn() -> Conduct),
        ("refused", || Conduct::Answer(416, String::new())),
    ] {
        let last = push_large(&dock, job);
        let is_first = Mutex::new(true);
        front.follow(move |head| match head.contains(&last) {
            true if head.contains("range:") => refusal(),
            true if std::mem::take(&mut *is_first.lock().unwrap()) => Conduct::Break(900_000),
            _ => Conduct::Forward,
        });
        dock.output(job, task(&front, job));
    }
    assert_eq!(front.requests_for("range:"), 2);
}

#[test]
fn a_short_retry_after_is_waited_for_and_a_long_one_holds_for_later_attempts() {
    let Some((dock, front)) = fronted() else { return };
    let asked = Arc::new(Mutex::new(Vec::new()));
    let times = asked.clone();
    front.follow(move |_| {
        let mut times = times.lock().unwrap();
        times.push(Instant::now());
        if times.len() == 1 { Conduct::Header(429, "Retry-After: 2".into()) } else { Conduct::Forward }
    });
    dock.create_job("short", retried(task(&front, "busybox:1")));
    assert_eq!(dock.finished("short")["phase"], "Succeeded");
    let asked = asked.lock().unwrap().clone();
    assert!(asked[1] - asked[0] >= Duration::from_secs(2));

    front.on("/limited/".into(), || Conduct::Header(429, "Retry-After: 3000".into()));
    dock.create_job("long", retried(task(&front, "limited:1")));
    dock.status_when("long", |status| {
        status["failures"]["uncounted"].as_u64() >= Some(3)
            && chain(status).ends_with("RegistryUnavailable")
            && last_message(status).contains("429 Too Many Requests, and asks to wait for")
    });
    assert_eq!(front.requests_for("/limited/"), 1);
    dock.output("other", task(&front, "busybox:1"));
}

#[test]
fn a_registry_that_refuses_head_is_asked_with_get() {
    let Some((dock, front)) = fronted() else { return };
    front.on("HEAD /".into(), || Conduct::Answer(405, String::new()));
    let manifest = dock.registry.push("other:1", json!({}), std::slice::from_ref(&dock.busybox));
    dock.output("tag", task(&front, "busybox:1"));
    dock.output("digest", task(&front, &format!("other@{}", manifest.digest())));
}

/// Has the front want a token, which the server that is returned gives to anyone.
fn guard(front: &Front, token: &'static str, then: impl Fn(&str) -> Conduct + Send + 'static) -> Arc<Front> {
    let tokens = Arc::new(Front::before(&front.host));
    tokens.follow(move |_| Conduct::Answer(200, json!({"token": token}).to_string()));
    let realm = tokens.clone();
    front.follow(move |head| match head.contains(&format!("Bearer {token}")) {
        true => then(head),
        false => Conduct::challenge(&realm),
    });
    tokens
}

#[test]
fn a_host_that_the_registry_redirects_to_gets_a_token_of_its_own_and_no_password() {
    let Some((dock, front)) = fronted() else { return };
    let mirror = Front::before(&dock.registry.host);
    let host = mirror.host.clone();
    let own_tokens = guard(&front, "for-registry", move |head| Conduct::redirect(head, &host));
    let mirror_tokens = guard(&mirror, "for-mirror", |_| Conduct::Forward);
    dock.output("a", task_with_password(&dock, &front.host, "sesame"));
    assert!(own_tokens.requests_for("Basic ") > 0);
    assert_eq!(mirror_tokens.requests_for("authorization") + mirror.requests_for("Basic "), 0);
    assert_eq!(mirror.requests_for("for-registry") + front.requests_for("for-mirror"), 0);
}

#[test]
fn no_token_follows_redirects_within_another_host() {
    let Some((dock, front)) = fronted() else { return };
    let cdn = Front::before(&dock.registry.host);
    let host = cdn.host.clone();
    guard(&front, "secret", move |head| match head.contains("/blobs/") {
        true => Conduct::redirect(head, &format!("{host}/hop")),
        false => Conduct::Forward,
    });
    cdn.follow(|head| match head.split(' ').nth(1).unwrap().strip_prefix("/hop") {
        Some(path) => Conduct::Header(302, format!("Location: {path}")),
        None => Conduct::Forward,
    });
    dock.output("a", task(&front, "busybox:1"));
    assert_eq!([cdn.requests_for("GET /v2/"), cdn.requests_for("secret")], [2, 0]);
}
