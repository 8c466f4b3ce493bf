//! A wall clock that was a year ahead for a while.

use crds::{Ending::*, Phase};
use jiff::SignedDuration;
use serde_json::json;

use crate::cluster::Cluster;

pub const YEAR: SignedDuration = SignedDuration::from_hours(365 * 24);

/// Gives a cluster whose planner has seen the clock go back, and one whose planner started afterwards.
fn after_a_wrong_clock(meanwhile: impl Fn(&mut Cluster)) -> [Cluster; 2] {
    [false, true].map(|restarts| {
        let mut cluster = Cluster::with_agents(&[9]);
        cluster.step_clock(YEAR);
        meanwhile(&mut cluster);
        cluster.settle();
        cluster.step_clock(-YEAR);
        if restarts {
            cluster.restart();
        }
        cluster.settle();
        cluster
    })
}

#[test]
fn a_retry_does_not_wait_for_the_year_to_pass() {
    for gang in [false, true] {
        for cluster in after_a_wrong_clock(|cluster| {
            cluster.apply("j", json!({"gang": gang, "retry": {"maxFailures": 2}}));
            cluster.settle();
            cluster.finish([0], NonZeroExit);
            assert!(cluster.chain("j").starts_with("BackingOff"));
        }) {
            assert_eq!(cluster.tasks("j")[0].spec.attempt, 2);
        }
    }
}

#[test]
fn a_deadline_begins_again() {
    for mut cluster in after_a_wrong_clock(|cluster| cluster.apply("j", json!({"deadline": "1m"}))) {
        cluster.wait(59);
        assert_eq!(cluster.status("j").phase, Phase::Running);
        cluster.wait(1);
        assert_eq!(cluster.chain("j"), "DeadlineExceeded");
    }
}

#[test]
fn a_launch_still_expires() {
    for mut cluster in after_a_wrong_clock(|cluster| cluster.apply("j", json!({}))) {
        cluster.wait(121);
        assert!(cluster.history.values().any(|task| task.status.ending() == Some(LaunchExpired)));
    }
}

#[test]
fn a_refund_does_not_bring_back_a_backoff_from_the_wrong_year() {
    let mut cluster = Cluster::with_agents(&[1, 1]);
    cluster.step_clock(YEAR);
    cluster.apply("j", json!({"instances": 2, "retry": {"maxFailures": 2}}));
    cluster.settle();
    cluster.finish([0], CommandNotFound);
    cluster.step_clock(-YEAR);
    cluster.start_all();
    assert_eq!((cluster.status("j").running, cluster.status("j").failures.counted), (2, 0));
}
