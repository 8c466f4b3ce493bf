//! Records that are damaged or newer, and plans that cannot land.

use crds::{Agent, CronJob, Ending::*, Job, Phase, Quota};
use records::keys;
use serde_json::{Value, json};
use store::Key;

use crate::cluster::Cluster;

const DAMAGED: &str = "{\"apiVersion\":\u{0}";

/// `a` has an instance that is done, one that runs and one that waits.
fn under_way() -> Cluster {
    let mut cluster = Cluster::with_agents(&[2]);
    cluster.apply("a", json!({"instances": 3, "parallelism": 1}));
    cluster.settle();
    cluster.finish([0], Completed);
    cluster
}

fn key_beneath(cluster: &Cluster, prefix: &str) -> Key {
    cluster.entries.keys().rfind(|key| key.starts_with(prefix)).unwrap().clone()
}

fn stored(cluster: &Cluster, key: &str) -> Value {
    serde_json::from_slice(&cluster.entries[key].value).unwrap()
}

fn add_field(cluster: &mut Cluster, key: &Key, patch: &Value) {
    let mut value = stored(cluster, key);
    json_patch::merge(&mut value, patch);
    cluster.put_raw(key, Some(records::encode(&value)));
}

#[test]
fn whichever_record_is_damaged_tasks_go_on_nothing_runs_twice_and_a_repair_resumes_the_job() {
    for prefix in ["jobs/", "runs/", "templates/", "progress/", "tasks/", "agents/"] {
        for restarts in [false, true] {
            let mut cluster = under_way();
            let key = key_beneath(&cluster, prefix);
            let sound = cluster.entries[&key].value.clone();
            let records: Vec<_> = cluster.entries.keys().cloned().collect();
            cluster.put_raw(&key, Some(DAMAGED.into()));
            if restarts {
                cluster.restart();
            }
            cluster.settle();
            assert_eq!(cluster.entries.keys().cloned().collect::<Vec<_>>(), records, "{key}");
            assert_eq!(cluster.entries[&key].value, DAMAGED);
            assert!(cluster.live().iter().all(|task| task.spec.stop.is_none()), "{key}");
            assert_eq!(cluster.state.objects_set_aside(), usize::from(prefix != "agents/"), "{key}");
            if !["jobs/", "agents/"].contains(&prefix) {
                assert_eq!(cluster.chain("a"), "SetAside > Unreadable");
                assert!(
                    cluster.status("a").is("Stalled")
                        && cluster.status("a").reasons.in_full().contains(&*key)
                );
            }

            cluster.put_raw(&key, Some(sound));
            cluster.finish([1], Completed);
            cluster.finish([2], Completed);
            assert_eq!((cluster.status("a").phase, cluster.history.len()), (Phase::Succeeded, 3), "{key}");
            assert_eq!(cluster.state.objects_set_aside(), 0);
        }
    }
}

#[test]
fn deleting_a_damaged_job_or_one_with_damaged_records_leaves_nothing() {
    for prefix in ["jobs/", "runs/", "progress/"] {
        let mut cluster = under_way();
        cluster.put_raw(&key_beneath(&cluster, prefix), Some(DAMAGED.into()));
        cluster.settle();
        cluster.put_raw(&"jobs/default/a".into(), None);
        assert_eq!(cluster.stops(), ["a 1 Deleted"]);
        assert_eq!((cluster.entries.len(), cluster.state.objects_set_aside()), (1, 0), "{prefix}");
    }
}

#[test]
fn a_damaged_quota_input_or_dependency_is_not_taken_for_absent() {
    let optional = json!({"task": {"envFrom": [{"configMapRef": {"name": "x", "optional": true}}]}});
    for (key, spec) in [
        ("quotas/default/x", json!({})),
        ("configmaps/default/x", optional),
        ("jobs/default/x", json!({"after": [{"job": "x"}]})),
    ] {
        let mut cluster = Cluster::with_agents(&[2]);
        cluster.put_raw(&key.into(), Some(DAMAGED.into()));
        cluster.apply("a", spec);
        cluster.apply("other/b", json!({}));
        cluster.settle();
        assert!(cluster.status("a").reasons.in_full().contains(&format!("{key} cannot be read")), "{key}");
        assert_eq!((cluster.status("a").running, cluster.status("other/b").running), (0, 1));
    }
}

#[test]
fn every_write_of_the_planner_keeps_what_a_newer_release_stored() {
    let mut cluster = under_way();
    cluster.patch::<Quota>("q", json!({"spec": {"hard": {"cpu": 9}}}));
    let template = json!({"spec": {"task": {"command": ["work"]}}});
    cluster.patch::<CronJob>("c", json!({"spec": {"schedule": "0 0 1 1 *", "jobTemplate": template}}));
    let objects = ["jobs/", "tasks/", "agents/", "quotas/", "cronjobs/"]
        .map(|it| (it, json!({"status": {"future": [1]}})));
    let private = ["runs/", "progress/"].map(|it| (it, json!({"future": [1]})));
    let mut before = Vec::new();
    for (prefix, patch) in objects.into_iter().chain(private) {
        let key = key_beneath(&cluster, prefix);
        add_field(&mut cluster, &key, &patch);
        before.push(cluster.entries[&key].clone());
    }
    add_field(
        &mut cluster,
        &before[0].key,
        &json!({"metadata": {"generation": 2}, "spec": {"suspend": true}}),
    );
    cluster.settle();
    let stopped = stored(&cluster, &before[1].key);
    assert_eq!(
        (&stopped["spec"]["stop"]["reason"], &stopped["status"]["future"]),
        (&json!("JobSuspended"), &json!([1]))
    );
    cluster.obey_stops();
    cluster.wait(2);
    for entry in before.iter().filter(|entry| !entry.key.starts_with("tasks/")) {
        assert_ne!(cluster.entries[&entry.key].version, entry.version, "{} was not rewritten", entry.key);
        assert!(stored(&cluster, &entry.key).to_string().contains(r#""future":[1]"#), "{}", entry.key);
    }
}

#[test]
fn a_spec_with_a_field_of_a_newer_release_is_not_run_without_it() {
    let mut cluster = Cluster::with_agents(&[9]);
    cluster.apply("a", json!({}));
    let template = json!({"spec": {"task": {"command": ["work"]}}});
    cluster.patch::<CronJob>("c", json!({"spec": {"schedule": "* * * * *", "jobTemplate": template}}));
    for key in ["jobs/default/a", "cronjobs/default/c"] {
        add_field(&mut cluster, &key.into(), &json!({"spec": {"future": true}}));
    }
    cluster.wait(120);
    assert_eq!(
        (cluster.all::<Job>().len(), cluster.live().len(), cluster.state.objects_set_aside()),
        (1, 0, 2)
    );
    for reasons in [cluster.status("a").reasons, cluster.find::<CronJob>("c").unwrap().status.reasons] {
        assert_eq!(reasons.to_string(), "SetAside > Unsupported");
        assert!(reasons.in_full().contains("spec.future"));
    }
    assert_eq!(stored(&cluster, "jobs/default/a")["spec"]["future"], true);
}

/// Plans on a store that refuses every transaction which writes a key with this beginning.
fn settle_refusing(cluster: &mut Cluster, poison: &str) {
    for _ in 0..100 {
        let Some(plan) = cluster.state.plan() else { return };
        if plan.txn.writes().iter().any(|write| write.key.starts_with(poison)) {
            cluster.state.undo(&plan, |key| cluster.entries.get(key).cloned());
            cluster.state.refuse(&plan, "it is poisoned".into());
        } else {
            cluster.commit(&plan);
        }
    }
    panic!("the planner never comes to rest");
}

#[test]
fn a_plan_that_cannot_land_sets_its_cause_aside_and_the_others_go_on() {
    for poison in ["tasks/default/b-", "jobs/default/b", "agents/h1"] {
        let mut cluster = Cluster::with_agents(&[9]);
        ["a", "b", "c"].into_iter().for_each(|job| cluster.apply(job, json!({})));
        for _ in 0..3 {
            settle_refusing(&mut cluster, poison);
            assert_eq!((cluster.status("a").running, cluster.status("c").running), (1, 1), "{poison}");
            assert_eq!(cluster.state.objects_set_aside(), 1, "{poison}");
            cluster.advance(31);
        }
        if poison.starts_with("tasks/") {
            assert_eq!(cluster.chain("b"), "SetAside > PlanRefused");
        }

        cluster.settle();
        cluster.wait(31);
        assert_eq!((cluster.status("b").running, cluster.chain("b")), (1, String::new()));
        assert!(cluster.find::<Agent>("h1").unwrap().status.ready_condition().is_some());
        assert_eq!(cluster.state.objects_set_aside(), 0);
    }
}

#[test]
fn a_cron_job_whose_job_is_refused_says_so_and_goes_on_afterwards() {
    let mut cluster = Cluster::with_agents(&[9]);
    let template = json!({"spec": {"task": {"command": ["work"]}}});
    for name in ["c", "d"] {
        cluster.patch::<CronJob>(name, json!({"spec": {"schedule": "* * * * *", "jobTemplate": template}}));
    }
    cluster.settle();
    cluster.advance(60);
    settle_refusing(&mut cluster, "jobs/default/c-");
    let reasons = |cluster: &Cluster| cluster.find::<CronJob>("c").unwrap().status.reasons.to_string();
    assert_eq!((reasons(&cluster), cluster.live().len()), ("SetAside > PlanRefused".into(), 1));
    cluster.wait(31);
    assert_eq!((reasons(&cluster), cluster.live().len()), (String::new(), 2));
}

#[test]
fn a_job_too_large_for_any_plan_holds_up_no_other() {
    let mut cluster = Cluster::with_agents(&[9]);
    cluster.apply("a", json!({"priority": 1}));
    cluster.apply("b", json!({}));
    let key = keys::of(&cluster.find::<Job>("a").unwrap());
    add_field(&mut cluster, &key, &json!({"metadata": {"annotations": {"large": "x".repeat(700 * 1024)}}}));
    cluster.settle();
    assert_eq!((cluster.chain("a"), cluster.status("b").running), ("SetAside > PlanRefused".into(), 1));
}

#[test]
fn a_record_that_names_another_object_is_not_acted_on() {
    let mut cluster = under_way();
    add_field(&mut cluster, &"jobs/default/a".into(), &json!({"metadata": {"namespace": "other"}}));
    cluster.finish([1], Completed);
    assert_eq!((cluster.history.len(), cluster.state.objects_set_aside()), (2, 1));
}
