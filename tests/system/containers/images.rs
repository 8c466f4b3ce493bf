//! Choosing, unpacking and keeping images.

use std::fs;

use harness::{Layer, Registry, until};
use serde_json::json;

use super::{Dock, front::Front, with};
use crate::{AWAIT_GO, assert_has, chain, last_message, shell};

#[test]
fn layers_of_every_compression_stack_with_their_whiteouts_links_and_owners() {
    let Some(dock) = Dock::start(&[]) else { return };
    let lower = Layer::default()
        .file("app/kept", 0o644, "lower\n")
        .file("app/gone", 0o644, "")
        .file("app/emptied/old", 0o644, "")
        .file("app/replaced/child", 0o644, "")
        .symlink("linked", "/app");
    let middle = Layer::default()
        .file("app/.wh.gone", 0, "")
        .file("app/emptied/new", 0o644, "")
        .file("app/emptied/.wh..wh..opq", 0, "")
        .file("app/replaced", 0o644, "")
        .owned_by(7)
        .file("linked/tool", 0o4750, "");
    let upper = Layer::default().hard_link("app/twin", "app/kept").hard_link("app/twin", "app/twin");
    let image =
        dock.push("app:1", json!({"Volumes": {"/data": {}}}), &[lower.gzip(), middle.zstd(), upper.plain()]);
    let script = "find /app /data -type f | sort; stat -c '%a %u:%g' /app/tool /tmp; stat -c %h /app/twin; cat /app/twin";
    assert_eq!(
        dock.output("a", json!({"image": image, "command": shell(script)})),
        "/app/emptied/new\n/app/kept\n/app/replaced\n/app/tool\n/app/twin\n4750 7:7\n1777 0:0\n2\nlower\n"
    );
}

#[test]
fn no_entry_lands_outside_the_root() {
    let Some(dock) = Dock::start(&[]) else { return };
    let outside = dock.path("shared").display().to_string();
    fs::write(dock.path("shared/victim"), "whole").unwrap();
    let climbing = Layer::default()
        .directory(&outside, 0o755)
        .file(&format!("../../../../../../../..{outside}/dots"), 0o644, "")
        .symlink("absolute", &outside)
        .file("absolute/first", 0o644, "")
        .symlink("relative", &format!("../../../../../../../..{outside}"))
        .file("relative/second", 0o644, "")
        .file("absolute/.wh.victim", 0, "");
    let task =
        json!({"image": dock.push("climbing:1", json!({}), &[climbing.gzip()]), "command": ["ls", outside]});
    assert_eq!(dock.output("a", task), "dots\nfirst\nsecond\n");

    let linking = Layer::default().hard_link("stolen", &format!("{outside}/victim"));
    let task = json!({"image": dock.push("linking:1", json!({}), &[linking.gzip()]), "command": ["true"]});
    let status = &dock.run_task("b", task)["status"];
    assert_eq!(chain(status), "ExecutorTerminated > LaunchFailed > InvalidTask");
    assert_has(last_message(status), &["linking:1", "cannot unpack /stolen"]);
    assert_eq!(fs::read_dir(dock.path("shared")).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(dock.path("shared/victim")).unwrap(), "whole");
}

#[test]
fn the_image_gives_defaults_that_the_task_overrides_as_in_kubernetes() {
    let Some(dock) = Dock::start(&[]) else { return };
    let script = "#!/bin/sh\necho \"$@\" $A $B $HOME $(pwd) $(id -u):$(id -g)";
    let layer =
        Layer::default().file("bin/tell", 0o755, script).file("etc/passwd", 0o644, "app:x:7:8::/srv:");
    let config = json!({"Entrypoint": ["tell", "entry"], "Cmd": ["cmd"], "Env": ["A=a", "B=b"], "WorkingDir": "/work", "User": "app"});
    let image = dock.push("app:1", config, &[layer.gzip()]);
    let overrides = json!({"env": [{"name": "B", "value": "own"}], "workingDir": "/new", "user": "9:10"});
    for (job, fields, wanted) in [
        ("none", json!({}), "entry cmd a b /srv /work 7:8\n"),
        ("args", json!({"args": ["args"]}), "entry args a b /srv /work 7:8\n"),
        ("command", json!({"command": ["tell"]}), "a b /srv /work 7:8\n"),
        ("rest", overrides, "entry cmd a own / /new 9:10\n"),
    ] {
        assert_eq!(dock.output(job, with(json!({"image": image}), fields)), wanted);
    }
    for (job, task, cause, message) in [
        ("ghost", json!({"image": image, "user": "ghost"}), "InvalidTask", "no user \"ghost\""),
        ("idle", json!({"image": dock.image("busybox:1")}), "InvalidTask", "nor its image has a command"),
        ("bash", json!({"image": image, "command": ["bash"]}), "CommandNotFound", "\"bash\""),
        ("data", json!({"image": image, "command": ["/etc/passwd"]}), "NotExecutable", "/etc/passwd"),
    ] {
        let status = &dock.run_task(job, task)["status"];
        assert!(chain(status).ends_with(cause) && last_message(status).contains(message), "{status}");
    }
}

#[test]
fn an_index_gives_this_machines_image_by_tag_or_by_digest() {
    let Some(dock) = Dock::start(&[]) else { return };
    let [native, foreign] = ["native", "foreign"].map(|word| {
        let config = json!({"Cmd": ["echo", word]});
        dock.registry.push(&format!("app:{word}"), config, std::slice::from_ref(&dock.busybox))
    });
    let index =
        dock.registry.push_index("app:all", &[("s390x", &foreign), (Registry::architecture(), &native)]);
    for (job, name) in [("tag", "app:all".into()), ("digest", format!("app:foreign@{}", index.digest()))] {
        assert_eq!(dock.output(job, json!({"image": dock.image(&name)})), "native\n");
        assert_eq!(dock.tasks(job)[0]["status"]["imageDigest"], index.digest());
    }

    dock.registry.push_index("app:other", &[("s390x", &foreign)]);
    let status = &dock.run_task("other", json!({"image": dock.image("app:other")}))["status"];
    assert!(chain(status).ends_with("ImageNotFound"));
    assert_has(last_message(status), &["built for [linux/s390x]"]);
}

#[test]
fn concurrent_tasks_of_several_jobs_share_one_pull() {
    let Some(mut dock) = Dock::without_agent() else { return };
    let front = Front::before(&dock.registry.host);
    let task = json!({"image": format!("{}/busybox:1", front.host), "command": ["true"]});
    for job in ["a", "b"] {
        dock.create_job(job, json!({"instances": 8, "task": task}));
    }
    dock.start_agent("h1", &["--insecure-registry", &front.host]);
    assert_eq!([&dock.finished("a")["succeeded"], &dock.finished("b")["succeeded"]], [8, 8]);
    assert_eq!(front.requests_for(&format!("GET /v2/busybox/blobs/{}", dock.busybox.digest())), 1);
}

#[test]
fn a_run_keeps_its_image_when_the_tag_moves_and_the_next_run_follows_it() {
    let Some(mut dock) = Dock::start(&[]) else { return };
    let release =
        |dock: &Dock, version| dock.push("app:stable", json!({"Env": [format!("V={version}")]}), &[]);
    let script = format!("echo $V > $SHARED/$MUSTER_RUN-$MUSTER_AGENT; {AWAIT_GO}");
    let task = with(dock.task(&script), json!({"image": release(&dock, "old")}));
    let spread = json!([{"key": "hostname", "operator": "MaxPerValue", "limit": 1}]);
    dock.create_job("a", json!({"instances": 2, "constraints": spread, "task": task}));
    assert_eq!(dock.trace("1-h1"), "old\n");

    release(&dock, "new");
    dock.start_agent("h2", &[]);
    assert_eq!(dock.trace("1-h2"), "old\n");
    dock.muster("rerun job/a").ok();
    assert_eq!([dock.trace("2-h1"), dock.trace("2-h2")], ["new\n", "new\n"]);
}

#[test]
fn unused_images_go_when_the_budget_is_reached_and_used_ones_stay() {
    let Some(mut dock) = Dock::start(&["--image-budget=1Mi"]) else { return };
    let layers = |dock: &Dock| {
        fs::read_dir(dock.path("h1/images/layers")).unwrap().flatten().filter(|it| it.path().is_dir()).count()
    };
    dock.create_job(
        "used",
        json!({"task": dock.task(&format!("echo > $SHARED/up; {AWAIT_GO}; ls /bin/sh"))}),
    );
    dock.trace("up");
    dock.start_agent("h1", &["--image-budget=1Mi"]);
    let image = dock.push("more:1", json!({}), &[Layer::default().file("more", 0o644, "x").gzip()]);
    dock.output("brief", json!({"image": image, "command": ["cat", "/more"]}));
    until("only the layer in use is left", || layers(&dock) == 1);
    dock.release("go");
    assert_eq!(dock.finished("used")["phase"], "Succeeded");
    until("no layer is left", || layers(&dock) == 0);
}
