//! What is valid, but unlikely to do what its writer expects.

use serde_json::Value;

use crate::{CronJob, Job, Resource, Schedule};

/// The label that `muster apply --set` puts on what it applies.
pub const SET_LABEL: &str = "muster.dev/set";

/// Labels by which a tool marks the objects that it keeps in place.
const KEEPERS: [&str; 4] = [
    SET_LABEL,
    "applyset.kubernetes.io/part-of",
    "kustomize.toolkit.fluxcd.io/name",
    "app.kubernetes.io/managed-by",
];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Caution {
    #[error(
        "Helm does not wait for a hook of this kind; remove the annotation helm.sh/hook, and name this Job \
         in spec.after of the Jobs that need it"
    )]
    HelmHook,
    #[error(
        "spec.ttlAfterFinished deletes this Job once it has finished, so the next apply of its set runs it \
         again; remove the field to run it once"
    )]
    ExpiresInSet,
    #[error(
        "spec.schedule comes on other days here than in Kubernetes; write \"{0}\" for the days that it has \
         there, or list the days that you mean"
    )]
    UnlikeKubernetes(String),
}

impl Caution {
    pub fn about(manifest: &Value) -> Vec<Self> {
        match (manifest["apiVersion"].as_str(), manifest["kind"].as_str()) {
            (Some(Job::API_VERSION), Some(Job::KIND)) => Self::about_job(manifest),
            (Some(CronJob::API_VERSION), Some(CronJob::KIND)) => {
                let rewritten = manifest["spec"]["schedule"].as_str().and_then(Schedule::as_in_kubernetes);
                rewritten.map(Self::UnlikeKubernetes).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    fn about_job(manifest: &Value) -> Vec<Self> {
        let metadata = &manifest["metadata"];
        let is_kept = KEEPERS.iter().any(|label| metadata["labels"][label].is_string());
        let cautions = [
            (Self::HelmHook, metadata["annotations"]["helm.sh/hook"].is_string()),
            (Self::ExpiresInSet, is_kept && manifest["spec"]["ttlAfterFinished"].is_string()),
        ];
        cautions.into_iter().filter_map(|(caution, applies)| applies.then_some(caution)).collect()
    }
}
