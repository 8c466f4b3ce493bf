//! ConfigMap and Secret, as in Kubernetes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{Binary, Findings, NameRule, Problem, resource::plain_kind};

/// All the values of one object together. Helm counts on this much for a release.
const MAX_VALUE_BYTES: usize = 1 << 20;
/// Enough for that in base64, within what etcd takes in one request.
const MAX_BYTES: usize = 1390 * 1024;

plain_kind! {
    /// Settings that tasks read as variables or as files. They are read when an attempt starts.
    ConfigMap {
        api_version: "v1",
        plural: "configmaps",
        namespaced: true,
        names: Subdomain,
        max_bytes: MAX_BYTES,
        fields: {
            /// Text, by key.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            data: BTreeMap<String, String>,
            /// Bytes in base64, by key.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            binary_data: BTreeMap<String, Binary>,
            /// Once true, only the metadata can be changed.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            immutable: Option<bool>,
        },
        same_spec: |one, other| (&one.data, &one.binary_data) == (&other.data, &other.binary_data),
        validate: |map, findings| {
            check_total(map.clone().into_values(), findings);
            check_keys(&map.data, &mut findings.at("data"));
            check_keys(&map.binary_data, &mut findings.at("binaryData"));
            for key in map.binary_data.keys().filter(|key| map.data.contains_key(*key)) {
                findings.at("binaryData").at(key).add(Problem::Duplicate(key.chars().take(80).collect()));
            }
        },
    }
}

impl ConfigMap {
    /// Text and bytes alike.
    pub fn into_values(self) -> BTreeMap<String, Binary> {
        let text = self.data.into_iter().map(|(key, text)| (key, Binary(text.into())));
        text.chain(self.binary_data).collect()
    }
}

plain_kind! {
    /// Passwords and keys. An agent is given only those that its tasks use, when an attempt starts.
    Secret {
        api_version: "v1",
        plural: "secrets",
        namespaced: true,
        names: Subdomain,
        max_bytes: MAX_BYTES,
        fields: {
            /// Bytes in base64, by key.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            data: BTreeMap<String, Binary>,
            /// Plain text, by key. It is moved into `data` when the Secret is written.
            #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
            #[schemars(extend("additionalProperties" = {"type": "string", "format": "password"}))]
            string_data: BTreeMap<String, String>,
            /// What the Secret is for, such as `kubernetes.io/dockerconfigjson`. It cannot be changed.
            #[serde(default = "opaque", rename = "type")]
            purpose: String,
            /// Once true, only the metadata can be changed.
            #[serde(default, skip_serializing_if = "Option::is_none")]
            immutable: Option<bool>,
        },
        same_spec: |one, other| one.clone().into_values() == other.clone().into_values(),
        validate: |secret, findings| {
            check_keys(&secret.data, &mut findings.at("data"));
            check_keys(&secret.string_data, &mut findings.at("stringData"));
            let values = secret.clone().into_values();
            for key in keys_needed_by(&secret.purpose).iter().filter(|key| !values.contains_key(**key)) {
                findings.at("data").at(key).add(Problem::Required);
            }
            check_total(values, findings);
        },
    }
}

fn opaque() -> String {
    "Opaque".into()
}

impl Secret {
    /// The key of an `imagePullSecret` that holds Docker's `config.json`.
    pub const DOCKER_CONFIG: &str = ".dockerconfigjson";

    /// Moves a manifest's `stringData` into its `data`, so that it can be compared with a stored Secret.
    /// What is malformed stays, for validation to find.
    #[doc(hidden)]
    pub fn encode_string_data(manifest: &mut Value) {
        let Some(texts) = manifest["stringData"].as_object() else { return };
        let encoded =
            texts.iter().map(|(key, text)| Some((key.clone(), json!(Binary(text.as_str()?.into())))));
        if let Some(encoded) = encoded.collect::<Option<Vec<_>>>()
            && (manifest["data"].is_null() || manifest["data"].is_object())
        {
            encoded.into_iter().for_each(|(key, value)| manifest["data"][key] = value);
            manifest.as_object_mut().map(|fields| fields.shift_remove("stringData"));
        }
    }

    /// `data`, with `stringData` written over it.
    pub fn into_values(mut self) -> BTreeMap<String, Binary> {
        self.data.extend(self.string_data.into_iter().map(|(key, text)| (key, Binary(text.into()))));
        self.data
    }
}

fn check_keys<T>(values: &BTreeMap<String, T>, findings: &mut Findings) {
    values.keys().for_each(|key| findings.at(key).name(NameRule::DataKey, key));
}

fn check_total(values: BTreeMap<String, Binary>, findings: &mut Findings) {
    if values.values().map(|value| value.0.len()).sum::<usize>() > MAX_VALUE_BYTES {
        findings.at("data").add(Problem::TooLong { most: MAX_VALUE_BYTES });
    }
}

fn keys_needed_by(purpose: &str) -> &'static [&'static str] {
    match purpose {
        "kubernetes.io/dockerconfigjson" => &[Secret::DOCKER_CONFIG],
        "kubernetes.io/dockercfg" => &[".dockercfg"],
        "kubernetes.io/ssh-auth" => &["ssh-privatekey"],
        "kubernetes.io/tls" => &["tls.crt", "tls.key"],
        _ => &[],
    }
}
