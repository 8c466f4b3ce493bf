//! OpenAPI. kubectl reads it for `explain`, and to learn that the server validates fields.

use std::{collections::BTreeMap, sync::LazyLock};

use axum::{
    Json,
    extract::Path,
    http::{
        HeaderMap,
        header::{ACCEPT, CONTENT_TYPE},
    },
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    error::{ApiError, Result},
    kinds::{KINDS, Kind, Verb},
    objects::patch::{APPLY_PATCH, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH},
};

/// By the path under which a group's objects are served, such as `api/v1`.
static DOCUMENTS: LazyLock<BTreeMap<&str, Value>> = LazyLock::new(|| {
    let mut documents = BTreeMap::new();
    for kind in KINDS {
        let empty = || {
            let info = json!({"title": "Muster", "version": env!("CARGO_PKG_VERSION")});
            json!({"openapi": "3.0.0", "info": info, "paths": {}, "components": {"schemas": {}}})
        };
        describe(kind, documents.entry(kind.group.path).or_insert_with(empty));
    }
    documents
});

pub async fn index() -> Json<Value> {
    // Clients cache a document for as long as its address stays the same.
    let paths = DOCUMENTS.iter().map(|(path, document)| {
        let hash = Uuid::new_v5(&Uuid::nil(), document.to_string().as_bytes()).simple();
        (path, json!({"serverRelativeURL": format!("/openapi/v3/{path}?hash={hash}")}))
    });
    Json(json!({"paths": paths.collect::<BTreeMap<_, _>>()}))
}

pub async fn document(Path(path): Path<String>) -> Result<Json<&'static Value>> {
    DOCUMENTS.get(path.as_str()).map(Json).ok_or(ApiError::NoRoute)
}

/// A document without schemas. kubectl needs one to apply a `List`, and then leaves the items to the server.
pub async fn version_2(headers: HeaderMap) -> Response {
    if headers.get(ACCEPT).and_then(|value| value.to_str().ok()).is_some_and(|it| it.contains("protobuf")) {
        return [(CONTENT_TYPE, "application/com.github.proto-openapi.spec.v2.v1.0+protobuf")]
            .into_response();
    }
    let info = json!({"title": "Muster", "version": env!("CARGO_PKG_VERSION")});
    Json(json!({"swagger": "2.0", "info": info, "paths": {}, "definitions": {}})).into_response()
}

fn describe(kind: &Kind, document: &mut Value) {
    let identity = json!({"group": kind.group.name, "version": "v1", "kind": kind.name});
    let name = format!("{}.v1.{}", kind.group.schema_prefix, kind.name);
    let mut schema = Value::clone(&(kind.schema)());
    schema["x-kubernetes-group-version-kind"] = json!([identity]);
    document["components"]["schemas"][&name] = schema;

    let object = json!({"schema": {"$ref": format!("#/components/schemas/{name}")}});
    let list = json!({"schema": {"type": "object", "properties": {"items": {"type": "array", "items": object["schema"]}}}});
    let collection = kind.path(Some("{namespace}"));
    let single = format!("{collection}/{{name}}");
    let parameter = |name: &&str, place| json!({"name": name, "in": place, "required": place == "path", "schema": {"type": "string"}});
    let whole = json!({"application/json": object});
    let mut patches = json!({MERGE_PATCH: {}, JSON_PATCH: {}, APPLY_PATCH: {}});
    if kind.group.is_built_into_kubernetes {
        patches[STRATEGIC_PATCH] = json!({});
    }
    let writing = &["dryRun", "fieldManager", "fieldValidation"][..];
    let patching = &[writing, &["force"]].concat()[..];
    let deleting = &["dryRun", "gracePeriodSeconds", "propagationPolicy"][..];
    let deleting_many = &[deleting, &["labelSelector", "fieldSelector"]].concat()[..];
    let listing = &["labelSelector", "fieldSelector", "limit", "continue", "resourceVersion", "watch"][..];

    for (verb, path, method, query, body) in [
        (Verb::List, &collection, "get", listing, None),
        (Verb::Create, &collection, "post", writing, Some(&whole)),
        (Verb::Get, &single, "get", &[], None),
        (Verb::Update, &single, "put", writing, Some(&whole)),
        (Verb::Patch, &single, "patch", patching, Some(&patches)),
        (Verb::Delete, &single, "delete", deleting, None),
        (Verb::DeleteCollection, &collection, "delete", deleting_many, None),
    ] {
        if !kind.allows(verb) {
            continue;
        }
        let in_path = ["namespace", "name"].iter().filter(|name| path.contains(&format!("{{{name}}}")));
        let parameters = in_path
            .map(|name| parameter(name, "path"))
            .chain(query.iter().map(|name| parameter(name, "query")));
        let (code, reply) = match verb {
            Verb::List | Verb::DeleteCollection => ("200", &list),
            Verb::Create => ("201", &object),
            _ => ("200", &object),
        };
        let operation = &mut document["paths"][path][method];
        *operation = json!({
            "parameters": parameters.collect::<Vec<_>>(),
            "responses": {code: {"description": "Success.", "content": {"application/json": reply}}},
            "x-kubernetes-group-version-kind": identity,
        });
        if let Some(content) = body {
            operation["requestBody"] = json!({"required": true, "content": content});
        }
    }
}
