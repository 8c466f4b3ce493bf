//! Conditions, in the form that kubectl, Helm and kstatus read.

use crds::{Condition, JobStatus, Phase, Reason, Time};

/// `is_serving` says that a Service is fully updated and ready.
pub fn of_job(status: &JobStatus, is_serving: bool, previous: &[Condition], now: Time) -> Vec<Condition> {
    let (reason, message) = match status.reasons.first() {
        Some(first) => (first.reason.to_string(), status.reasons.in_full()),
        None => (status.phase.to_string(), String::new()),
    };
    let phase = status.phase;
    let stalls = [Reason::ProgressDeadlineExceeded, Reason::SetAside];
    let is_stalled =
        phase == Phase::Failed || stalls.into_iter().any(|it| status.reasons.contains_reason(it));
    let is_ready = !is_stalled && (is_serving || matches!(phase, Phase::Succeeded | Phase::Suspended));
    let facts = [
        ("Ready", is_ready),
        ("Reconciling", !is_ready && !is_stalled),
        ("Stalled", is_stalled),
        ("Complete", phase == Phase::Succeeded),
        ("Failed", phase == Phase::Failed),
        ("Finished", phase.is_finished()),
    ];
    let conditions = facts.into_iter().map(|(kind, holds)| {
        let mut condition = Condition::new(kind, holds);
        condition.reason.clone_from(&reason);
        condition.message.clone_from(&message);
        condition.observed_generation = status.observed_generation;
        condition.last_transition_time = now;
        condition
    });
    conditions.map(|condition| keeping_time(condition, previous)).collect()
}

/// A condition whose status is as before keeps its transition time, so that nothing is written.
pub fn keeping_time(mut condition: Condition, previous: &[Condition]) -> Condition {
    if let Some(same) = previous.iter().find(|it| it.kind == condition.kind && it.status == condition.status)
    {
        condition.last_transition_time = same.last_transition_time;
    }
    condition
}
