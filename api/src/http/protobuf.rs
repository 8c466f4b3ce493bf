//! The protobuf bodies that Go clients send for the core kinds, turned into JSON. Replies are always JSON.
//!
//! The field numbers are those of Kubernetes' `generated.proto` files.

use std::collections::BTreeMap;

use crds::Binary;
use jiff::Timestamp;
use prost::Message;
use serde::{Serialize, Serializer, ser::Error};
use serde_json::Value;

use crate::error::{ApiError, Result};

pub const MEDIA_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

pub fn decode(body: &[u8]) -> Result<Value> {
    let envelope =
        body.strip_prefix(MAGIC).ok_or_else(|| ApiError::bad_body("it is not Kubernetes protobuf"))?;
    let Envelope { type_meta, raw } = Envelope::decode(envelope).map_err(ApiError::bad_body)?;
    let TypeMeta { api_version, kind } = type_meta.unwrap_or_default();
    let mut object = match kind.as_str() {
        "ConfigMap" => as_json::<ConfigMap>(&raw),
        "Secret" => as_json::<Secret>(&raw),
        "Namespace" | "SelfSubjectReview" => as_json::<OnlyMetadata>(&raw),
        "Scale" => as_json::<Scale>(&raw),
        "DeleteOptions" => as_json::<DeleteOptions>(&raw),
        "SelfSubjectAccessReview" => as_json::<AccessReview>(&raw),
        "SelfSubjectRulesReview" => as_json::<RulesReview>(&raw),

        _ => Err(ApiError::UnsupportedMediaType { given: MEDIA_TYPE.into(), wanted: "application/json" }),
    }?;
    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    Ok(object)
}

fn as_json<M: Message + Default + Serialize>(raw: &[u8]) -> Result<Value> {
    serde_json::to_value(M::decode(raw).map_err(ApiError::bad_body)?).map_err(ApiError::bad_body)
}

#[derive(Message)]
struct Envelope {
    #[prost(message, tag = "1")]
    type_meta: Option<TypeMeta>,
    #[prost(bytes, tag = "2")]
    raw: Vec<u8>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "1")]
    api_version: String,
    #[prost(string, tag = "2")]
    kind: String,
}

/// Defines messages that serialize as their JSON form. Go writes unset text as empty, so that is left out.
macro_rules! messages {
    ($($name:ident {
        texts: [$($text_tag:tt => $text:ident),*],
        $($(#[$attribute:meta])+ $field:ident: $type:ty,)*
    })+) => {$(
        #[derive(Message, Serialize)]
        #[serde(rename_all = "camelCase")]
        struct $name {
            $(
                #[prost(string, tag = $text_tag)]
                #[serde(skip_serializing_if = "String::is_empty")]
                $text: String,
            )*
            $($(#[$attribute])+ $field: $type,)*
        }
    )+};
}

messages! {
    Metadata {
        texts: [1 => name, 2 => generate_name, 3 => namespace, 5 => uid, 6 => resource_version],
        #[prost(btree_map = "string, string", tag = 11)]
        labels: BTreeMap<String, String>,
        #[prost(btree_map = "string, string", tag = 12)]
        annotations: BTreeMap<String, String>,
        #[prost(message, repeated, tag = 13)]
        owner_references: Vec<OwnerReference>,
        #[prost(string, repeated, tag = 14)]
        finalizers: Vec<String>,
        #[prost(message, repeated, tag = 17)]
        managed_fields: Vec<ManagedFields>,
    }
    OwnerReference {
        texts: [1 => kind, 3 => name, 4 => uid, 5 => api_version],
        #[prost(bool, optional, tag = 6)]
        controller: Option<bool>,
        #[prost(bool, optional, tag = 7)]
        block_owner_deletion: Option<bool>,
    }
    ManagedFields {
        texts: [1 => manager, 2 => operation, 3 => api_version, 6 => fields_type, 8 => subresource],
        #[prost(message, tag = 4)]
        time: Option<Time>,
        #[prost(message, tag = 7)]
        fields_v1: Option<EmbeddedJson>,
    }
    ConfigMap {
        texts: [],
        #[prost(message, tag = 1)]
        metadata: Option<Metadata>,
        #[prost(btree_map = "string, string", tag = 2)]
        data: BTreeMap<String, String>,
        #[prost(btree_map = "string, bytes", tag = 3)]
        #[serde(serialize_with = "in_base64")]
        binary_data: BTreeMap<String, Vec<u8>>,
        #[prost(bool, optional, tag = 4)]
        immutable: Option<bool>,
    }
    Secret {
        texts: [3 => r#type],
        #[prost(message, tag = 1)]
        metadata: Option<Metadata>,
        #[prost(btree_map = "string, bytes", tag = 2)]
        #[serde(serialize_with = "in_base64")]
        data: BTreeMap<String, Vec<u8>>,
        #[prost(btree_map = "string, string", tag = 4)]
        string_data: BTreeMap<String, String>,
        #[prost(bool, optional, tag = 5)]
        immutable: Option<bool>,
    }
    OnlyMetadata {
        texts: [],
        #[prost(message, tag = 1)]
        metadata: Option<Metadata>,
    }
    Scale {
        texts: [],
        #[prost(message, tag = 1)]
        metadata: Option<Metadata>,
        #[prost(message, tag = 2)]
        spec: Option<ScaleSpec>,
    }
    ScaleSpec {
        texts: [],
        #[prost(int32, tag = 1)]
        replicas: i32,
    }
    DeleteOptions {
        texts: [4 => propagation_policy],
        #[prost(message, tag = 2)]
        preconditions: Option<Preconditions>,
        #[prost(bool, optional, tag = 3)]
        orphan_dependents: Option<bool>,
        #[prost(string, repeated, tag = 5)]
        dry_run: Vec<String>,
    }
    Preconditions {
        texts: [1 => uid, 2 => resource_version],
    }
    AccessReview {
        texts: [],
        #[prost(message, tag = 2)]
        spec: Option<AccessReviewSpec>,
    }
    AccessReviewSpec {
        texts: [],
        #[prost(message, tag = 1)]
        resource_attributes: Option<ResourceAttributes>,
        #[prost(message, tag = 2)]
        non_resource_attributes: Option<NonResourceAttributes>,
    }
    RulesReview {
        texts: [],
        #[prost(message, tag = 2)]
        spec: Option<RulesReviewSpec>,
    }
    RulesReviewSpec {
        texts: [1 => namespace],
    }
    ResourceAttributes {
        texts: [1 => namespace, 2 => verb, 3 => group, 4 => version, 5 => resource, 6 => subresource, 7 => name],
    }
    NonResourceAttributes {
        texts: [1 => path, 2 => verb],
    }
}

fn in_base64<S: Serializer>(values: &BTreeMap<String, Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(values.iter().map(|(key, bytes)| (key, Binary(bytes.clone()))))
}

#[derive(Message)]
struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Timestamp::from_second(self.seconds).map_err(S::Error::custom)?.serialize(serializer)
    }
}

#[derive(Message)]
struct EmbeddedJson {
    #[prost(bytes, tag = "1")]
    raw: Vec<u8>,
}

impl Serialize for EmbeddedJson {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_slice::<Value>(&self.raw).map_err(S::Error::custom)?.serialize(serializer)
    }
}
