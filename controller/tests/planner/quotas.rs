//! Quotas and dedicated agents.

use crds::{Agent, Ending::*, Quota};
use protocol::explanation::Outlook;
use serde_json::json;

use crate::{cluster::Cluster, preemption::sized};

#[test]
fn work_over_quota_waits_until_tasks_end_or_the_quota_grows() {
    let mut cluster = Cluster::with_agents(&[9]);
    cluster.patch::<Quota>("q", json!({"spec": {"hard": {"cpu": 2, "example.com/gpu": 1}}}));
    cluster.apply("a", json!({"instances": 2}));
    cluster.apply("b", json!({"instances": 4}));
    cluster.apply("other/c", json!({"instances": 3}));
    cluster.settle();
    cluster.wait(1);
    assert_eq!(
        cluster.status("b").reasons.in_full(),
        "QuotaExceeded: an instance needs 1 of cpu, and quota/q has 0 of 2 left"
    );
    assert_eq!(
        cluster.find::<Quota>("q").unwrap().status.used.to_string(),
        "cpu=2,example.com/gpu=0,memory=256Mi"
    );
    assert_eq!(cluster.status("other/c").running, 3);

    cluster.finish_job("a", Completed);
    assert_eq!(cluster.status("b").running, 2);
    cluster.patch::<Quota>("q", json!({"spec": {"hard": {"cpu": 3}}}));
    assert_eq!((cluster.stops(), cluster.status("b").running), (vec![], 3));
    cluster.patch::<Quota>("q", json!({"spec": {"hard": {"cpu": "500m"}}}));
    assert_eq!((cluster.stops(), cluster.status("b").running), (vec![], 3));
    assert_eq!(cluster.state.explain_job("jobs/default/b").unwrap().quota, Outlook::Never);
    cluster.remove(&cluster.find::<Quota>("q").unwrap());
    assert_eq!((cluster.stops(), cluster.status("b").running), (vec![], 4));
}

#[test]
fn a_priority_above_the_quota_neither_starts_nor_protects() {
    let mut cluster = Cluster::with_agents(&[1]);
    cluster.patch::<Quota>("q", json!({"spec": {"maxPriority": 5}}));
    cluster.apply("a", json!({"priority": 6}));
    cluster.settle();
    assert_eq!(
        cluster.status("a").reasons.in_full(),
        "QuotaExceeded: priority 6 is above the 5 that quota/q allows"
    );
    cluster.apply("a", json!({"priority": 5}));
    cluster.settle();
    cluster.apply("a", json!({"priority": 100}));
    cluster.apply("other/b", json!({"priority": 6}));
    assert_eq!(cluster.stops(), ["a 0 Preempted"]);
}

#[test]
fn small_tasks_do_not_keep_the_quota_from_a_large_one_for_ever() {
    let mut cluster = Cluster::with_agents(&[9]);
    cluster.patch::<Quota>("q", json!({"spec": {"hard": {"cpu": 3}}}));
    cluster.apply("stream", json!({"instances": 1000}));
    cluster.apply("large", sized(3, json!({})));
    cluster.settle();
    for _ in 0..15 {
        cluster.advance(1);
        cluster.tasks("stream").iter().take(1).for_each(|task| cluster.end(task, Completed));
        cluster.settle();
    }
    assert_eq!(cluster.status("large").running, 1);
}

#[test]
fn a_dedicated_agent_takes_only_its_namespace() {
    let mut cluster = Cluster::with_agents(&[9]);
    cluster.patch::<Agent>("h1", json!({"spec": {"dedicated": "red"}}));
    cluster.apply("red/a", json!({}));
    cluster.apply("b", json!({}));
    cluster.settle();
    assert_eq!(
        (cluster.status("red/a").running, cluster.chain("b")),
        (1, "Unschedulable > AgentUnavailable > Dedicated".into())
    );
    cluster.patch::<Agent>("h1", json!({"spec": {"dedicated": null}}));
    cluster.settle();
    assert_eq!(cluster.status("b").running, 1);
}

#[test]
fn a_higher_priority_preempts_within_a_quota_that_says_so() {
    let mut cluster = Cluster::with_agents(&[20]);
    cluster.patch::<Quota>("q", json!({"spec": {"hard": {"cpu": 6}}}));
    cluster.apply("low", json!({"instances": 3}));
    cluster.apply("middle", json!({"instances": 2, "priority": 5}));
    cluster.apply("kept", json!({"preemptible": false, "priority": -1}));
    cluster.apply("other/lowest", json!({"instances": 3, "priority": -5}));
    cluster.settle();
    cluster.apply("urgent", sized(2, json!({"priority": 1000})));
    assert_eq!((cluster.stops(), cluster.chain("urgent")), (vec![], "QuotaExceeded".into()));

    cluster.patch::<Quota>("q", json!({"spec": {"preempt": true}}));
    cluster.settle();
    // While the victims stop, no more are chosen, and the first one's room is not given back to its Job.
    cluster.wait(5);
    let victims: Vec<_> = cluster.live().into_iter().filter(|task| task.spec.stop.is_some()).collect();
    assert_eq!(victims.iter().map(|task| &*task.spec.job).collect::<Vec<_>>(), ["low", "low"]);
    cluster.end(&victims[0], Preempted);
    cluster.wait(5);
    assert_eq!(cluster.stops().len(), 1);
    assert_eq!((cluster.status("urgent").running, cluster.status("low").running), (1, 1));
}

#[test]
fn nothing_is_preempted_for_a_quota_in_vain() {
    let mut cluster = Cluster::with_agents(&[4, 1]);
    cluster.patch::<Quota>("q", json!({"spec": {"hard": {"cpu": 4}, "preempt": true}}));
    cluster.apply("low", json!({"instances": 2}));
    cluster.apply("kept", json!({"instances": 2, "preemptible": false}));
    cluster.settle();
    cluster.apply("large", sized(3, json!({"priority": 9})));
    cluster.apply("gang", json!({"priority": 9, "gang": true, "instances": 3}));
    let nowhere = json!([{"key": "hostname", "operator": "In", "values": ["h9"]}]);
    cluster.apply("homeless", json!({"priority": 9, "constraints": nowhere}));
    assert_eq!(cluster.stops(), [""; 0]);

    let one_host = json!([{"key": "hostname", "operator": "MaxPerValue", "limit": 1}, {"key": "hostname", "operator": "In", "values": ["h1"]}]);
    cluster.apply("single", json!({"priority": 9, "instances": 2, "constraints": one_host}));
    assert_eq!((cluster.stops().len(), cluster.status("single").running), (1, 1));
}

#[test]
fn a_task_that_has_to_go_for_its_agent_counts_for_the_quota_too() {
    let mut cluster = Cluster::with_agents(&[2, 1]);
    cluster.patch::<Quota>("q", json!({"spec": {"hard": {"cpu": 4}, "preempt": true}}));
    cluster.apply("large", sized(2, json!({})));
    cluster.wait(1);
    cluster.apply("small", json!({}));
    cluster.wait(1);
    cluster.apply("urgent", sized(2, json!({"priority": 9})));
    assert_eq!(cluster.stops(), ["large 0 Preempted"]);
    assert_eq!(cluster.status("urgent").running, 1);
}
