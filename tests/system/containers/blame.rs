//! Containers that cannot start because of what their task or their image asks for.

use std::fs;

use harness::{Cluster, Layer, eventually};
use serde_json::json;

use super::{Dock, with};
use crate::{assert_has, chain, last_message};

#[test]
fn what_a_task_breaks_in_its_own_container_is_its_fault_and_rests_no_agent() {
    let Some(dock) = Dock::start(&[]) else { return };
    let map =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"null": "x"}});
    dock.api.send("POST", "/api/v1/namespaces/default/configmaps", &map).expect(201);
    let groups: Vec<_> = (1..=65536).map(|gid| format!("g:x:{gid}:app\n")).collect();
    // The name of its interpreter comes after the headers.
    let program = fs::read("/bin/sh").unwrap();
    let headers = 64 + 56 * usize::from(program[56]);
    let layer =
        (Layer::default().symlink("devices", "/dev").file("bin/cut-short", 0o755, &program[..headers]))
            .file("etc/passwd", 0o644, "app:x:7:0::/:")
            .file("etc/group", 0o644, groups.concat());
    let image = dock.push("odd:1", json!({}), &[layer.gzip()]);
    let mounting = |path| json!({"mounts": [{"mountPath": path, "configMap": "c"}]});
    let hiding = json!({"mounts": [{"mountPath": "/dev", "hostPath": dock.path("shared")}]});
    for (job, fields, cause, message) in [
        ("host", hiding, "InvalidTask", "hides /dev/null"),
        ("map", mounting("/dev"), "InvalidTask", "hides /dev/null"),
        ("link", mounting("/devices"), "InvalidTask", "hides /dev/null"),
        ("groups", json!({"user": "app"}), "InvalidTask", "65536 groups"),
        ("short", json!({"command": ["cut-short"]}), "NotExecutable", "is damaged"),
    ] {
        let task = with(json!({"image": image, "command": ["true"]}), fields);
        let status = &dock.run_task(job, task)["status"];
        assert!(chain(status).ends_with(cause) && status["fault"] == "Workload", "{status}");
        assert_has(last_message(status), &[message]);
    }
    assert_eq!(dock.api.get(&format!("{}/h1", Cluster::AGENTS))["status"]["runtimes"][1], "Container");
    assert_eq!(dock.output("beneath", with(dock.task("cat /dev/c/null"), mounting("/dev/c"))), "x");
}

#[test]
fn a_memory_limit_too_low_to_start_under_is_the_tasks_fault_wherever_it_strikes() {
    let Some(dock) = Dock::start(&[]) else { return };
    for kibibytes in [1, 16, 64, 128, 192, 256, 320, 384, 448, 512, 640, 768, 1024, 1536] {
        for (kind, task) in [("process", json!({"command": ["true"]})), ("container", dock.task("true"))] {
            let fields = json!({"resources": {"memory": format!("{kibibytes}Ki")}, "healthCheck": {"command": ["true"]}});
            let job = format!("{kind}-{kibibytes}");
            dock.create_job(&job, json!({"task": with(task, fields)}));
            let status = eventually("its first attempt has ended", || {
                let mut all = dock.tasks(&job).into_iter().map(|mut task| task["status"].take());
                all.find(|status| status["finishedAt"].is_string())
            });
            assert!(status["state"] == "Succeeded" || status["fault"] == "Workload", "{job}: {status}");
        }
    }
}
