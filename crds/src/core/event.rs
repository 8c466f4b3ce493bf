//! Event, as in Kubernetes.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ObjectMeta, Resource, Time, display::display_by_name, resource::plain_kind};

plain_kind! {
    /// Something that happened to a Job or an Agent. The server writes it, and keeps it for a while.
    Event {
        api_version: "v1",
        plural: "events",
        namespaced: true,
        names: Subdomain,
        fields: {
            /// What it happened to.
            involved_object: InvolvedObject,
            /// Warning for what may need attention, and otherwise Normal.
            #[serde(rename = "type")]
            severity: EventType,
            /// What happened in one word: the first link of the reason chain, or else the new phase.
            reason: String,
            /// What happened in full, the last time.
            message: String,
            /// Who noticed.
            source: EventSource,
            /// When it first happened.
            first_timestamp: Time,
            /// When it last happened.
            last_timestamp: Time,
            /// How often it happened.
            count: u32,
        },
        same_spec: |_, _| true,
        validate: |_, _| {},
    }
}

impl Event {
    /// Something that has happened once, when the Event was created.
    #[doc(hidden)]
    pub fn new(
        metadata: ObjectMeta,
        involved_object: InvolvedObject,
        severity: EventType,
        reason: String,
        message: String,
    ) -> Self {
        let at = metadata.creation_timestamp.unwrap_or_default();
        Self {
            api_version: Self::API_VERSION.into(),
            kind: Self::KIND.into(),
            metadata,
            involved_object,
            severity,
            reason,
            message,
            source: EventSource { component: "muster".into() },
            first_timestamp: at,
            last_timestamp: at,
            count: 1,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct InvolvedObject {
    /// Its API group and version.
    pub api_version: String,
    /// Its kind.
    pub kind: String,
    /// Its namespace, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Its name.
    pub name: String,
    /// Its uid.
    pub uid: String,
    /// Its version when this last happened.
    pub resource_version: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct EventSource {
    /// Always muster.
    pub component: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum EventType {
    Normal,
    Warning,
}
display_by_name!(EventType);
