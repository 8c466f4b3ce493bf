//! Who may use the images and layers that an agent has on disk.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use harness::{Blob, Layer};
use serde_json::{Value, json};

use super::{
    Dock,
    credentials::task_with_password,
    front::{Conduct, Front},
    with,
};
use crate::chain;

/// The innermost reason of the task's one attempt.
fn ending(dock: &Dock, job: &str, task: &Value) -> String {
    dock.create_job(job, json!({"retry": {"maxInfrastructureFailures": 1}, "task": task}));
    match dock.finished(job) {
        status if status["phase"] == "Succeeded" => "Completed".into(),
        status => chain(&status).rsplit(" > ").next().unwrap().into(),
    }
}

fn admit_only(front: &Front, passwords: &[&str]) {
    let pairs: Vec<_> = passwords.iter().map(|it| BASE64_STANDARD.encode(format!("alice:{it}"))).collect();
    front.follow(move |head| match pairs.iter().any(|pair| head.contains(pair)) {
        true => Conduct::Forward,
        false => Conduct::Header(401, "WWW-Authenticate: Basic realm=\"test\"".into()),
    });
}

#[test]
fn while_the_registry_is_down_an_image_runs_by_digest_for_those_who_were_granted_it() {
    let Some(mut dock) = Dock::without_agent() else { return };
    let front = Front::before(&dock.registry.host);
    dock.start_agent("h1", &["--insecure-registry", &front.host]);
    let manifest = dock.registry.push("busybox:1", json!({}), std::slice::from_ref(&dock.busybox));
    let image = json!({"image": format!("{}/busybox@{}", front.host, manifest.digest())});
    let by_tag = task_with_password(&dock, &front.host, "first");
    let first = with(by_tag.clone(), image.clone());
    let [second, revoked, stranger] = ["second", "revoked", "stranger"]
        .map(|password| with(task_with_password(&dock, &front.host, password), image.clone()));
    let anonymous = with(json!({"command": ["true"]}), image);

    admit_only(&front, &["first", "second", "revoked"]);
    for (job, task) in [("pulls", &by_tag), ("finds", &second), ("finds-too", &revoked)] {
        assert_eq!(ending(&dock, job, task), "Completed");
    }
    admit_only(&front, &[]);
    assert_eq!(ending(&dock, "refused", &revoked), "ImageUnauthorized");

    front.follow(|_| Conduct::HangUp);
    dock.start_agent("h1", &["--insecure-registry", &front.host]);
    for (job, task) in [("first", first), ("second", second)] {
        assert_eq!(ending(&dock, job, &task), "Completed", "{job}");
    }
    for (job, task) in [("tag", by_tag), ("revoked", revoked), ("stranger", stranger), ("none", anonymous)] {
        assert_eq!(ending(&dock, job, &task), "RegistryUnavailable", "{job}");
    }
}

fn private_layer() -> Blob {
    Layer::default().file("private", 0o644, "secret").gzip()
}

fn reader(front: &Front, repository: &str) -> Value {
    json!({"image": format!("{}/{repository}:1", front.host), "command": ["cat", "/private"]})
}

#[test]
fn naming_a_layers_digest_gives_no_access_to_it() {
    let Some(mut dock) = Dock::without_agent() else { return };
    let [home, other] = [(); 2].map(|()| Front::before(&dock.registry.host));
    dock.start_agent("h1", &["--insecure-registry", &home.host, "--insecure-registry", &other.host]);
    for name in ["private:1", "thief:1", "sibling:1"] {
        dock.push(name, json!({}), &[private_layer()]);
    }
    let digest = private_layer().digest();
    assert_eq!(dock.output("owner", reader(&home, "private")), "secret");

    home.on(format!("/thief/blobs/{digest}"), || Conduct::Answer(404, String::new()));
    assert_eq!(ending(&dock, "beside", &reader(&home, "thief")), "ImageNotFound");
    other.on(digest.clone(), || Conduct::Answer(200, String::new()));
    assert_eq!(ending(&dock, "liar", &reader(&other, "thief")), "RegistryUnavailable");

    assert_eq!(dock.output("sibling", reader(&home, "sibling")), "secret");
    assert_eq!(home.requests_for("GET /v2/sibling/blobs/"), 1, "only its configuration is fetched");
    other.follow(|_| Conduct::Forward);
    assert_eq!(dock.output("copy", reader(&other, "sibling")), "secret");
}

#[test]
fn a_registry_that_stalls_on_a_layer_holds_up_no_other_that_has_it() {
    let Some(mut dock) = Dock::without_agent() else { return };
    let slow = Front::before(&dock.registry.host);
    slow.on(dock.busybox.digest(), || Conduct::Stall);
    dock.start_agent("h1", &["--insecure-registry", &slow.host, "--registry-timeout=1h"]);
    dock.create_job(
        "slow",
        json!({"task": {"image": format!("{}/busybox:1", slow.host), "command": ["true"]}}),
    );
    slow.await_request_for(&dock.busybox.digest());
    dock.output("quick", dock.task("true"));
}

/// Release 0.1 recorded neither who was granted an image nor where a layer came from.
#[test]
fn the_images_of_the_first_release_are_used_as_they_are() {
    let Some(mut dock) = Dock::without_agent() else { return };
    let front = Front::before(&dock.registry.host);
    dock.start_agent("h1", &["--insecure-registry", &front.host]);
    dock.push("private:1", json!({}), &[private_layer()]);
    dock.output("before", reader(&front, "private"));
    let files = |directory| fs::read_dir(dock.path(directory)).unwrap().map(|file| file.unwrap().path());
    for file in files("h1/images/layers").filter(|file| file.extension().is_some_and(|it| it != "size")) {
        fs::remove_file(file).unwrap();
    }
    for file in files("h1/images/records") {
        let record: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        fs::write(file, json!({"layers": record["layers"], "config": record["config"]}).to_string()).unwrap();
    }
    dock.start_agent("h1", &["--insecure-registry", &front.host]);
    front.on("/blobs/".into(), || Conduct::HangUp);
    assert_eq!(dock.output("after", reader(&front, "private")), "secret");

    front.follow(|_| Conduct::Forward);
    dock.push("more:1", json!({}), &[private_layer(), Layer::default().file("more", 0o644, "").gzip()]);
    assert_eq!(dock.output("more", reader(&front, "more")), "secret");
}
