//! Quota: how much one namespace may run at once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Findings, Problem, Resources, resource::kind};

kind! {
    /// Limits on a namespace's live Tasks. Work over them waits. Every Quota of a namespace applies.
    Quota {
        api_version: "muster.dev/v1",
        plural: "quotas",
        namespaced: true,
        names: Subdomain,
        /// The limits. Lowering one stops nothing that runs.
        spec: QuotaSpec,
        /// How much is in use.
        status: QuotaStatus,
        validate: |quota, findings| validate_hard(&quota.spec.hard, &mut findings.at("spec").at("hard")),
    }
}

fn validate_hard(hard: &Resources, findings: &mut Findings) {
    hard.validate(findings);
    // These have the form of a counted resource, but no task would ever hold one.
    let of_kubernetes =
        hard.0.keys().filter(|name| name.starts_with("count/") || name.starts_with("requests."));
    of_kubernetes
        .filter(|name| name.contains('/'))
        .for_each(|name| findings.at(name).add(Problem::KubernetesQuota));
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct QuotaSpec {
    /// What the namespace's live Tasks may hold in total. A resource that is left out has no limit.
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub hard: Resources,
    /// A Job of a higher priority than this waits.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = -1_000_000_000, max = 1_000_000_000))]
    pub max_priority: Option<i32>,
    /// Whether a Job that this Quota holds back preempts the namespace's tasks of lower priority.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub preempt: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct QuotaStatus {
    /// What the namespace's live Tasks hold. It trails by a second or more.
    pub used: Resources,
}
