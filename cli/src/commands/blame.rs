//! Words for a Job's causes of failure, and for the agents that it suspects.

use crds::{JobStatus, Phase};

use crate::output::{self, counted, indented};

/// Each cause with its instances. Nothing, if the Job's own chain says as much.
pub fn causes(status: &JobStatus) -> Option<String> {
    let is_told = status.phase == Phase::Failed && status.fault.is_some();
    if status.causes.len() <= usize::from(is_told) {
        return None;
    }
    let entries = status.causes.iter().map(|cause| {
        let who = format!("{} ({})", counted(cause.count, "instance"), cause.instances);
        indented(&format!("{who}: {}", output::chain(&cause.reasons)))
    });
    Some(format!("Causes:\n{}", entries.collect::<Vec<_>>().join("\n")))
}

pub fn suspects(status: &JobStatus) -> Vec<String> {
    let verb = if status.phase.is_finished() { "stopped using" } else { "has stopped using" };
    let paragraphs = status.suspects.iter().map(|suspect| {
        format!(
            "This run {verb} agent {}, where {} in a row failed while others did not:\n{}",
            output::printable(&suspect.agent),
            counted(suspect.failures, "attempt"),
            indented(&output::chain(&suspect.reasons))
        )
    });
    paragraphs.collect()
}
