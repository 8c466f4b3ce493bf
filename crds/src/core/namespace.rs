//! Namespace, as in Kubernetes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{display::display_by_name, resource::kind};

kind! {
    /// A scope for names. Deleting one deletes what it holds. `default` always exists.
    Namespace {
        api_version: "v1",
        plural: "namespaces",
        namespaced: false,
        names: Namespace,
        /// A Namespace has no settings.
        #[serde(default)]
        spec: NamespaceSpec,
        /// Whether it takes new objects.
        status: NamespaceStatus,
        validate: |_, _| {},
    }
}

impl Namespace {
    pub const DEFAULT: &str = "default";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NamespaceSpec {}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct NamespaceStatus {
    /// Terminating from its deletion until it is empty.
    pub phase: NamespacePhase,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum NamespacePhase {
    #[default]
    Active,
    Terminating,
}
display_by_name!(NamespacePhase);
