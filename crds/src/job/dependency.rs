//! What a Job waits for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Findings, Job, NameRule, Phase, Reason};

/// One of `job` and `cronJob`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct Dependency {
    /// A Job, which need not exist yet. Its current run must succeed, or for a Service become ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// In a CronJob's template, another CronJob: its Job for the same scheduled time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cron_job: Option<String>,
    /// A label for which both Jobs must have the same value, such as a release's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_label: Option<String>,
}

impl Dependency {
    pub(super) fn validate(&self, findings: &mut Findings) {
        findings.one_of(&[("job", self.job.is_some()), ("cronJob", self.cron_job.is_some())]);
        self.job.iter().for_each(|name| findings.at("job").name(NameRule::Job, name));
        self.cron_job.iter().for_each(|name| findings.at("cronJob").name(NameRule::CronJob, name));
        self.same_label.iter().for_each(|key| findings.at("sameLabel").name(NameRule::Key, key));
    }
}

impl Job {
    /// Whether it has yet to act on the outcome of a Job in its `after`, which therefore has to stay.
    #[doc(hidden)]
    pub fn needs_outcome(&self, outcome: Phase) -> bool {
        let status = &self.status;
        let has_failed_dependency =
            status.reasons.first().is_some_and(|link| link.reason == Reason::DependencyFailed);
        let is_to_ask = Some(status.observed_generation) != self.metadata.generation
            || status.phase == Phase::Suspended
            || status.reasons.contains_reason(Reason::WaitingForDependency)
            // It asks about the others again when the one that failed is mended.
            || (has_failed_dependency && outcome == Phase::Succeeded);
        is_to_ask && self.metadata.deletion_timestamp.is_none()
    }
}
