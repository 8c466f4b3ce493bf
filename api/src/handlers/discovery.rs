//! How clients learn what the server has.

use axum::Json;
use serde_json::{Value, json};

use super::reviews::REVIEWS;
use crate::{
    kinds::{KINDS, Subresource},
    objects::scale,
};

/// The Kubernetes release whose protocol this follows. Helm compares charts' `kubeVersion` with it.
pub async fn version() -> Json<Value> {
    Json(json!({
        "major": "1",
        "minor": "34",
        "gitVersion": format!("v1.34.0+muster-{}", env!("CARGO_PKG_VERSION")),
        "gitCommit": "",
        "gitTreeState": "",
        "buildDate": "",
        "goVersion": "",
        "compiler": "rustc",
        "platform": format!("{}/{}", std::env::consts::OS, std::env::consts::ARCH),
    }))
}

pub async fn core_versions() -> Json<Value> {
    Json(json!({"kind": "APIVersions", "versions": ["v1"], "serverAddressByClientCIDRs": []}))
}

/// Each has one version, `v1`.
pub fn group_names() -> Vec<&'static str> {
    let versions = KINDS.iter().map(|kind| kind.api_version).chain(REVIEWS.iter().map(|it| it.api_version));
    let mut seen = std::collections::HashSet::new();
    versions.filter_map(|version| version.strip_suffix("/v1")).filter(|name| seen.insert(*name)).collect()
}

pub fn group(name: &str) -> Json<Value> {
    let version = json!({"groupVersion": format!("{name}/v1"), "version": "v1"});
    Json(
        json!({"kind": "APIGroup", "apiVersion": "v1", "name": name, "versions": [version], "preferredVersion": version}),
    )
}

pub async fn groups() -> Json<Value> {
    let groups: Vec<_> = group_names().into_iter().map(|name| group(name).0).collect();
    Json(json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": groups}))
}

pub fn resources(api_version: &str) -> Json<Value> {
    let mut resources = Vec::new();
    for kind in KINDS.iter().filter(|kind| kind.api_version == api_version) {
        resources.push(json!({
            "name": kind.plural,
            "singularName": kind.name.to_lowercase(),
            "shortNames": kind.short_names,
            "categories": kind.categories,
            "kind": kind.name,
            "namespaced": kind.namespaced,
            "verbs": kind.verbs,
        }));
        for &subresource in kind.subresources {
            let mut resource = json!({
                "name": format!("{}/{}", kind.plural, subresource.name()),
                "singularName": "",
                "kind": kind.name,
                "namespaced": kind.namespaced,
                "verbs": subresource.verbs(),
            });
            if subresource == Subresource::Scale {
                json_patch::merge(
                    &mut resource,
                    &json!({"group": scale::GROUP, "version": "v1", "kind": scale::KIND}),
                );
            }
            resources.push(resource);
        }
    }
    resources.extend(REVIEWS.iter().filter(|review| review.api_version == api_version).map(|review| {
        json!({
            "name": review.plural,
            "singularName": review.name.to_lowercase(),
            "kind": review.name,
            "namespaced": false,
            "verbs": ["create"],
        })
    }));
    Json(
        json!({"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": api_version, "resources": resources}),
    )
}
