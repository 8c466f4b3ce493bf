//! Whose fault a failure is, by the evidence from several agents.

use crds::{Agent, Ending, Ending::*, Phase, Task};
use serde_json::json;

use crate::cluster::Cluster;

/// Runs `a` to its end. A task ends at once as `fate` says, or else succeeds after 5 seconds.
fn run(cluster: &mut Cluster, fate: impl Fn(&Task) -> Option<Ending>) {
    for _ in 0..2000 {
        cluster.settle();
        if cluster.status("a").phase.is_finished() {
            return;
        }
        let mut has_ended = false;
        for task in cluster.live() {
            let ending = fate(&task);
            if ending != Some(CommandNotFound) {
                cluster.start(&task, true);
            }
            let is_due =
                task.status.started_at.is_some_and(|at| cluster.now().0.duration_since(at.0).as_secs() >= 5);
            if let Some(ending) = ending.or(is_due.then_some(Completed)) {
                cluster.end(&task, ending);
                has_ended = true;
            }
        }
        if !has_ended {
            cluster.advance(1);
        }
    }
    panic!("the Job never finishes: {:?}", cluster.status("a"));
}

fn on(agent: &str, ending: Ending) -> impl Fn(&Task) -> Option<Ending> {
    move |task| (task.spec.agent == agent).then_some(ending)
}

fn attempts_on(cluster: &Cluster, agent: &str) -> usize {
    cluster.history.values().filter(|task| task.spec.agent == agent).count()
}

fn suspects(cluster: &Cluster) -> Vec<String> {
    cluster.status("a").suspects.into_iter().map(|it| format!("{} {}", it.agent, it.reasons)).collect()
}

fn four_agents(spec: serde_json::Value) -> Cluster {
    let mut cluster = Cluster::with_agents(&[2; 4]);
    cluster.apply("a", spec);
    cluster
}

#[test]
fn an_agent_that_cannot_launch_costs_nothing_and_is_named() {
    for spec in [
        json!({"instances": 100}),
        json!({"instances": 100, "maxFailedInstances": 0}),
        json!({"instances": 100, "retry": {"maxFailures": 3}}),
    ] {
        let mut cluster = four_agents(spec);
        run(&mut cluster, on("h3", CommandNotFound));
        let status = cluster.status("a");
        assert_eq!((status.phase, status.succeeded, status.failures.counted), (Phase::Succeeded, 100, 0));
        assert_eq!(status.failures.uncounted as usize, attempts_on(&cluster, "h3"));
        assert!(attempts_on(&cluster, "h3") <= 10);
        assert_eq!(suspects(&cluster), ["h3 ExecutorTerminated > LaunchFailed > CommandNotFound"]);
    }
}

#[test]
fn a_command_that_started_is_charged_but_its_agent_is_left() {
    let mut cluster = four_agents(json!({"instances": 100}));
    run(&mut cluster, on("h3", NonZeroExit));
    let failed = attempts_on(&cluster, "h3");
    assert!(failed <= 10);
    assert_eq!((cluster.status("a").failed as usize, cluster.history.len()), (failed, 100));

    let mut cluster = four_agents(json!({"instances": 100, "retry": {"maxFailures": 2}}));
    run(&mut cluster, on("h3", NonZeroExit));
    assert_eq!((cluster.status("a").succeeded, suspects(&cluster).len()), (100, 1));
    assert!(attempts_on(&cluster, "h3") <= 10);
}

#[test]
fn a_job_that_fails_everywhere_gets_exactly_its_attempts() {
    for ending in [CommandNotFound, NonZeroExit] {
        let mut cluster = four_agents(json!({"instances": 40, "retry": {"maxFailures": 3}}));
        run(&mut cluster, |_| Some(ending));
        let status = cluster.status("a");
        assert_eq!((status.failed, status.failures.counted, cluster.history.len()), (40, 120, 120));
        assert_eq!(suspects(&cluster), [""; 0]);
    }
}

#[test]
fn bad_inputs_get_exactly_their_attempts_and_no_agent_is_suspected() {
    for is_bad in [|instance| instance % 3 == 0, |instance| (40..50).contains(&instance)] {
        let mut cluster = four_agents(json!({"instances": 100, "retry": {"maxFailures": 3}}));
        run(&mut cluster, |task| is_bad(task.spec.instance).then_some(NonZeroExit));
        let bad = (0..100).filter(|instance| is_bad(*instance)).count();
        assert_eq!((cluster.status("a").failed as usize, cluster.history.len()), (bad, 100 + 2 * bad));
        assert_eq!(suspects(&cluster), [""; 0]);
    }
}

#[test]
fn an_ending_that_a_fail_rule_matched_is_not_refunded() {
    let rules = json!([{"reason": "CommandNotFound", "action": "Fail"}]);
    let mut cluster = four_agents(json!({"instances": 8, "retry": {"rules": rules}}));
    run(&mut cluster, on("h3", CommandNotFound));
    assert_eq!((cluster.status("a").failed, cluster.history.len()), (2, 8));
}

#[test]
fn a_retry_waits_half_a_minute_for_an_agent_where_it_has_not_failed() {
    let mut cluster = Cluster::with_agents(&[1, 1]);
    cluster.apply("busy", json!({}));
    cluster.apply("a", json!({"retry": {"maxFailures": 3, "backoff": {"initial": "1s"}}}));
    cluster.settle();
    let first = cluster.tasks("a").remove(0).spec.agent;
    cluster.finish_job("a", NonZeroExit);
    cluster.wait(20);
    assert!(cluster.tasks("a").is_empty());
    assert!(cluster.status("a").reasons.in_full().contains("waits for an agent other than where it failed"));
    cluster.wait(12);
    assert_eq!(cluster.tasks("a")[0].spec.agent, first);

    cluster.finish_job("a", NonZeroExit);
    cluster.wait(10);
    cluster.finish_job("busy", Completed);
    assert_ne!(cluster.tasks("a")[0].spec.agent, first);
}

#[test]
fn suspicion_outlasts_a_restart_but_never_leaves_a_run_with_nowhere_to_go() {
    let mut cluster = Cluster::with_agents(&[1, 1]);
    cluster.apply("a", json!({"instances": 20}));
    cluster.settle();
    let task_on =
        |cluster: &Cluster, agent: &str| cluster.live().into_iter().find(|it| it.spec.agent == agent);
    cluster.start(&task_on(&cluster, "h1").unwrap(), true);
    while let Some(task) = task_on(&cluster, "h2") {
        cluster.end(&task, CommandNotFound);
        cluster.settle();
    }
    cluster.restart();
    cluster.wait(60);
    let vetoes: Vec<_> = cluster.status("a").vetoes.iter().map(|group| group.reasons.to_string()).collect();
    assert!(vetoes.contains(&"AgentUnavailable > Suspected".into()), "{vetoes:?}");

    cluster.patch::<Agent>("h1", json!({"spec": {"unschedulable": true}}));
    cluster.finish_job("a", Completed);
    assert!(task_on(&cluster, "h2").is_some());
}

#[test]
fn each_cause_is_listed_with_its_instances_from_the_first_failure_on() {
    let mut cluster = Cluster::with_agents(&[9]);
    cluster.apply("a", json!({"instances": 6}));
    cluster.settle();
    for (mut task, code) in cluster.live().into_iter().zip([3, 3, 4]) {
        task.status.end(NonZeroExit, format!("exited with {code}"), cluster.now());
        task.status.exit_code = Some(code);
        cluster.put(&task);
    }
    cluster.finish([4], OutOfMemory);
    cluster.restart();
    cluster.settle();
    let causes = cluster.status("a").causes.into_iter();
    let causes: Vec<_> = causes
        .map(|it| format!("{} {} {}", it.count, it.instances, it.reasons.last().unwrap().message))
        .collect();
    assert_eq!(causes, ["2 0-1 exited with 3", "1 2 exited with 4", "1 4 as simulated"]);
    assert_eq!(cluster.status("a").phase, Phase::Running);
}

#[test]
fn work_that_an_agent_lacks_or_forbids_waits_with_the_reason() {
    let mut cluster = Cluster::with_agents(&[9]);
    cluster.patch::<Agent>("h1", json!({"status": {"allowed": {"users": ["nobody"]}}}));
    cluster.apply("user", json!({"task": {"user": "root"}}));
    cluster.apply("feature", json!({"task": {"command": ["work", "$(MUSTER_CPUS)"]}}));
    cluster.settle();
    for job in ["user", "feature"] {
        assert_eq!(cluster.chain(job), "Unschedulable > AgentUnavailable > Unsupported");
    }
    let abilities = json!({"allowed": {"users": ["root"]}, "features": [crds::AgentFeature::DefaultVariables.to_string()]});
    cluster.patch::<Agent>("h1", json!({"status": abilities}));
    cluster.settle();
    assert_eq!(cluster.live().len(), 2);
}

#[test]
fn a_gang_is_refunded_as_soon_as_it_starts_elsewhere() {
    let mut cluster = Cluster::with_agents(&[1, 1]);
    cluster.apply("g", json!({"gang": true, "retry": {"maxFailures": 2}}));
    cluster.settle();
    cluster.finish([0], crds::Ending::CommandNotFound);
    cluster.wait(30);
    assert_eq!(cluster.status("g").failures.counted, 1);
    cluster.start_all();
    assert_eq!(cluster.status("g").failures.counted, 0);
}

/// Three instances of `a`, one on each of three agents.
fn one_on_each(mut spec: serde_json::Value) -> Cluster {
    let mut cluster = Cluster::with_agents(&[1; 3]);
    spec["instances"] = json!(3);
    cluster.apply("a", spec);
    cluster.settle();
    cluster
}

fn end_on_h3(cluster: &mut Cluster, ending: Ending) {
    for task in cluster.live() {
        if task.spec.agent == "h3" { cluster.end(&task, ending) } else { cluster.start(&task, true) }
    }
}

#[test]
fn a_service_goes_back_to_the_only_agent_with_room_as_soon_as_its_backoff_allows() {
    let mut cluster =
        one_on_each(json!({"mode": "Service", "retry": {"backoff": {"initial": "1s", "max": "1s"}}}));
    for _ in 0..10 {
        end_on_h3(&mut cluster, CommandNotFound);
        cluster.settle();
        cluster.wait(1);
        assert_eq!(cluster.status("a").running, 3);
    }
}

#[test]
fn a_gang_that_is_refunded_again_backs_off() {
    let mut cluster = one_on_each(json!({"gang": true}));
    for _ in 0..2 {
        end_on_h3(&mut cluster, CommandNotFound);
        assert_eq!(cluster.stops().len(), 2);
    }
    assert_eq!(cluster.chain("a"), "BackingOff > ExecutorTerminated > LaunchFailed > CommandNotFound");
    cluster.wait(1);
    assert_eq!((cluster.status("a").running, cluster.status("a").failures.counted), (3, 0));
}

#[test]
fn a_gang_whose_member_started_and_failed_is_charged_whatever_another_lacked() {
    let mut cluster = one_on_each(json!({"gang": true}));
    end_on_h3(&mut cluster, CommandNotFound);
    cluster.advance(1);
    cluster.finish_job("a", NonZeroExit);
    assert_eq!((cluster.status("a").phase, cluster.history.len()), (Phase::Failed, 3));
}
