//! Object metadata, times and conditions, in the shapes that Kubernetes clients know.

use std::{borrow::Cow, collections::BTreeMap, fmt};

use jiff::Timestamp;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::{Findings, NameRule, Problem, display::display_by_name};

/// The object's name, labels and history.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ObjectMeta {
    /// Unique among objects of this kind in the namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub name: String,
    /// Without `name`, the server makes one from this prefix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generate_name: Option<String>,
    /// The namespace that holds the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// Set by the server. Tells this object from an earlier one of the same name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// Set by the server. A write that carries it is refused if the object has changed since.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_version: Option<String>,
    /// Set by the server. Rises with each change to `spec`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<u64>,
    /// Set by the server when the object is created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub creation_timestamp: Option<Time>,
    /// Set by the server when the object has been deleted but cannot go yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deletion_timestamp: Option<Time>,
    /// Short values to select objects by.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Any text that people or tools want to keep with the object.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// A deleted object stays until this list is empty.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "set", "x-kubernetes-patch-strategy" = "merge"))]
    pub finalizers: Vec<String>,
    /// What the object belongs to. It is deleted when all of these are gone.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["uid"]))]
    #[schemars(extend("x-kubernetes-patch-strategy" = "merge", "x-kubernetes-patch-merge-key" = "uid"))]
    pub owner_references: Vec<OwnerReference>,
    /// Set by the server. Which client set which fields, for server-side apply.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 256))]
    pub managed_fields: Vec<ManagedFields>,
}

impl ObjectMeta {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(crate) fn validate(&self, names: NameRule, findings: &mut Findings) {
        match &self.generate_name {
            _ if !self.name.is_empty() => findings.at("name").name(names, &self.name),
            Some(prefix) => findings.at("generateName").name(names, &format!("{prefix}xxxxx")),
            None => findings.at("name").add(Problem::Required),
        }
        if let Some(namespace) = self.namespace.as_ref().filter(|name| !name.is_empty()) {
            findings.at("namespace").name(NameRule::Namespace, namespace);
        }
        for (key, value) in &self.labels {
            findings.at("labels").at(key).name(NameRule::Key, key);
            findings.at("labels").at(key).name(NameRule::LabelValue, value);
        }
        for key in self.annotations.keys() {
            findings.at("annotations").at(key).name(NameRule::Key, key);
        }
        for (index, finalizer) in self.finalizers.iter().enumerate() {
            findings.at("finalizers").item(index).name(NameRule::Key, finalizer);
        }
        for (index, owner) in self.owner_references.iter().enumerate() {
            let findings = &mut findings.at("ownerReferences").item(index);
            findings.at("name").name(NameRule::Subdomain, &owner.name);
            let texts = [("apiVersion", &owner.api_version), ("kind", &owner.kind), ("uid", &owner.uid)];
            for (field, _) in texts.into_iter().filter(|(_, text)| text.is_empty()) {
                findings.at(field).add(Problem::Required);
            }
            let earlier = &self.owner_references[..index];
            if earlier.iter().any(|it| it.uid == owner.uid) {
                findings.at("uid").add(Problem::Duplicate(owner.uid.chars().take(80).collect()));
            } else if owner.controller && earlier.iter().any(|it| it.controller) {
                findings.add(Problem::Duplicate("controller: true".into()));
            }
        }
    }
}

/// The object that this one belongs to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OwnerReference {
    /// The owner's API group and version.
    pub api_version: String,
    /// The owner's kind.
    pub kind: String,
    /// The owner's name.
    pub name: String,
    /// The owner's uid.
    pub uid: String,
    /// Whether the owner manages this object.
    #[serde(default)]
    pub controller: bool,
    /// Whether an owner that is deleted in the foreground stays until this object is gone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block_owner_deletion: Option<bool>,
}

/// The fields that one client has set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct ManagedFields {
    /// The client, as its `fieldManager` or its user agent names it.
    pub manager: String,
    /// Apply for a server-side apply, and Update for any other write.
    pub operation: String,
    /// The API group and version that the fields belong to.
    pub api_version: String,
    /// When this client last changed something.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time: Option<Time>,
    /// Always FieldsV1.
    pub fields_type: String,
    /// The fields, as a tree: `f:NAME` is a field, `k:KEY` and `v:VALUE` are items of a list.
    #[schemars(extend("type" = "object", "additionalProperties" = true))]
    pub fields_v1: serde_json::Map<String, serde_json::Value>,
    /// The subresource that was written, if not the object itself.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub subresource: String,
}

/// An instant, written in RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Time(pub Timestamp);

impl Time {
    /// Kubernetes clients expect whole seconds in metadata and conditions.
    #[doc(hidden)]
    pub fn whole_seconds(at: Timestamp) -> Self {
        Self(Timestamp::from_second(at.as_second()).unwrap_or(at))
    }

    #[doc(hidden)]
    pub fn whole_milliseconds(at: Timestamp) -> Self {
        Self(Timestamp::from_millisecond(at.as_millisecond()).unwrap_or(at))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl JsonSchema for Time {
    fn schema_name() -> Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "date-time"})
    }
}

/// One fact about an object, in the form that `kubectl wait` and GitOps tools read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Condition {
    /// Which fact this is.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// The cause in one word: the first link of the reason chain, if there is one.
    #[serde(default)]
    pub reason: String,
    /// The cause in full.
    #[serde(default)]
    pub message: String,
    /// The `metadata.generation` that this was worked out from.
    #[serde(default)]
    pub observed_generation: u64,
    /// When `status` last changed.
    #[serde(default)]
    pub last_transition_time: Time,
}

impl Condition {
    pub fn new(kind: impl Into<String>, holds: bool) -> Self {
        Self { kind: kind.into(), status: holds.into(), ..Self::default() }
    }

    pub fn holds(&self) -> bool {
        self.status == ConditionStatus::True
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    Unknown,
}
display_by_name!(ConditionStatus);

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}
