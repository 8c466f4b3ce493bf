//! Strategic merge patches, which Kubernetes clients send for the core kinds.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::{field_schema, has_identities, identity};
use crate::error::{ApiError, Result};

const DIRECTIVE: &str = "$patch";
const RETAIN: &str = "$retainKeys";
const DELETE_ITEMS: &str = "$deleteFromPrimitiveList/";
const ORDER: &str = "$setElementOrder/";

/// Returns null for a value that the patch deletes.
pub fn strategic_merge(target: Value, patch: &Value, schema: &Value) -> Result<Value> {
    match (target, patch) {
        (target, Value::Object(patch)) => {
            let fields = match (patch.get(DIRECTIVE).map(Value::as_str), target) {
                (None | Some(Some("merge")), Value::Object(fields)) => fields,
                (None | Some(Some("merge" | "replace")), _) => Map::new(),
                (Some(Some("delete")), _) => return Ok(Value::Null),
                _ => {
                    return Err(ApiError::BadRequest(format!(
                        "{DIRECTIVE} must be merge, replace or delete"
                    )));
                }
            };
            merge_fields(fields, patch, schema).map(Value::Object)
        }
        (Value::Array(items), Value::Array(patch)) if has_identities(schema) => {
            merge_items(items, patch, schema)
        }
        (_, Value::Array(patch)) if has_identities(schema) => merge_items(Vec::new(), patch, schema),
        _ => Ok(patch.clone()),
    }
}

fn merge_fields(
    mut fields: Map<String, Value>,
    patch: &Map<String, Value>,
    schema: &Value,
) -> Result<Map<String, Value>> {
    let schema_of = |name: &str| field_schema(schema, name).unwrap_or(&Value::Null);
    let (directives, changes): (Vec<_>, Vec<_>) = patch.iter().partition(|(name, _)| name.starts_with('$'));
    for (name, change) in changes {
        let field = fields.entry(name).or_insert(Value::Null);
        *field = strategic_merge(field.take(), change, schema_of(name))?;
    }
    fields.retain(|_, value| !value.is_null());

    for (directive, listed) in directives.into_iter().filter(|(name, _)| *name != DIRECTIVE) {
        let malformed = || ApiError::BadRequest(format!("{directive:.80} is not a directive with a list"));
        let listed = listed.as_array().ok_or_else(malformed)?;
        if directive == RETAIN {
            let names: HashSet<_> = listed.iter().filter_map(Value::as_str).collect();
            fields.retain(|name, _| names.contains(name.as_str()));
            continue;
        }
        let name =
            directive.strip_prefix(DELETE_ITEMS).or(directive.strip_prefix(ORDER)).ok_or_else(malformed)?;
        let Some(Value::Array(items)) = fields.get_mut(name) else { continue };
        let schema = schema_of(name);
        let positions = positions(listed, schema);
        if directive.starts_with(ORDER) {
            items.sort_by_cached_key(|item| {
                positions.get(&identity(item, schema)).map_or(usize::MAX, |at| *at)
            });
        } else {
            items.retain(|item| !positions.contains_key(&identity(item, schema)));
        }
    }
    Ok(fields)
}

fn positions(items: &[Value], schema: &Value) -> HashMap<String, usize> {
    items.iter().map(|item| identity(item, schema)).zip(0..).collect()
}

fn merge_items(mut items: Vec<Value>, patch: &[Value], schema: &Value) -> Result<Value> {
    let replaces_all =
        |item: &Value| item[DIRECTIVE] == "replace" && item.as_object().map(Map::len) == Some(1);
    if patch.iter().any(replaces_all) {
        items.clear();
    }
    let mut positions = positions(&items, schema);
    for change in patch.iter().filter(|item| !replaces_all(item)) {
        let position = *positions.entry(identity(change, schema)).or_insert_with(|| {
            items.push(Value::Null);
            items.len() - 1
        });
        items[position] = strategic_merge(items[position].take(), change, &schema["items"])?;
    }
    Ok(items.into_iter().filter(|item| !item.is_null()).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn directives_are_followed() {
        let schema = crds::schema::<crds::ConfigMap>();
        let metadata =
            json!({"finalizers": ["a", "b"], "ownerReferences": [{"uid": "1", "name": "x"}, {"uid": "2"}]});
        let object = json!({"metadata": metadata, "data": {"a": "1", "b": "2"}});
        let owners = |change| json!({"metadata": {"ownerReferences": change}});
        for (patch, pointer, wanted) in [
            (json!({"data": {"a": null, "c": "3"}}), "/data", json!({"b": "2", "c": "3"})),
            (json!({"data": {"$patch": "replace", "c": "3"}}), "/data", json!({"c": "3"})),
            (json!({"data": {"$retainKeys": ["b"]}}), "/data", json!({"b": "2"})),
            (json!({"metadata": {"finalizers": ["c", "a"]}}), "/metadata/finalizers", json!(["a", "b", "c"])),
            (
                json!({"metadata": {"$deleteFromPrimitiveList/finalizers": ["a"]}}),
                "/metadata/finalizers",
                json!(["b"]),
            ),
            (
                json!({"metadata": {"$setElementOrder/finalizers": ["b", "a"]}}),
                "/metadata/finalizers",
                json!(["b", "a"]),
            ),
            (
                owners(json!([{"uid": "2", "$patch": "delete"}, {"uid": "1", "kind": "Job"}])),
                "/metadata/ownerReferences",
                json!([{"uid": "1", "name": "x", "kind": "Job"}]),
            ),
            (
                owners(json!([{"$patch": "replace"}, {"uid": "3"}])),
                "/metadata/ownerReferences",
                json!([{"uid": "3"}]),
            ),
        ] {
            let merged = strategic_merge(object.clone(), &patch, &schema).unwrap();
            assert_eq!(merged.pointer(pointer), Some(&wanted), "{patch}");
        }
        for patch in [json!({"$patch": "other"}), json!({"$other": []}), json!({"$retainKeys": 1})] {
            assert!(strategic_merge(object.clone(), &patch, &schema).is_err(), "{patch}");
        }
    }
}
