//! Keeps what a newer release stored through this release's writes.

use bytes::Bytes;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};

use crate::codec::{Unreadable, encode, read};

/// The fields by which an item of a list is recognised after it has changed.
const ITEM_KEYS: [&str; 5] = ["type", "uid", "name", "mountPath", "agent"];

/// The value with a change made to it, and with all that this release does not understand left in place.
pub fn edit<T: Serialize + DeserializeOwned>(
    key: &str,
    value: &[u8],
    change: impl FnOnce(&mut T),
) -> Result<Bytes, Unreadable> {
    let mut decoded = read(key, value)?;
    let unknown = Unknown::of(value, &decoded);
    change(&mut decoded);
    let written = encode(&decoded);
    Ok(unknown.map(|unknown| unknown.restore(&written)).unwrap_or(written))
}

/// A stored value that decoding does not capture whole: it has new fields, or new reasons.
#[derive(Clone, Debug)]
pub struct Unknown {
    stored: Value,
    understood: Value,
}

impl Unknown {
    /// `None` if encoding `decoded` gives `stored` back, as it does for all that this release wrote.
    pub fn of(stored: &[u8], decoded: &impl Serialize) -> Option<Self> {
        if serde_json::to_vec(decoded).ok()? == stored {
            return None;
        }
        let stored = serde_json::from_slice(stored).ok()?;
        let understood = serde_json::to_value(decoded).ok()?;
        (stored != understood).then_some(Self { stored, understood })
    }

    /// The stored value, changed only where `written` differs from what was understood of it.
    pub fn restore(&self, written: &[u8]) -> Bytes {
        match serde_json::from_slice(written) {
            Ok(written) => encode(&merge(&self.stored, &self.understood, written)),
            Err(_) => Bytes::copy_from_slice(written),
        }
    }

    /// The path of the first field beneath this top-level one that is set and was not understood.
    pub fn first_field_in(&self, part: &str) -> Option<String> {
        Some(format!("{part}{}", first_dropped(&self.stored[part], &self.understood[part])?))
    }
}

fn merge(stored: &Value, understood: &Value, written: Value) -> Value {
    match (stored, understood, written) {
        (_, _, written) if written == *understood => stored.clone(),
        (Value::Object(stored), Value::Object(understood), Value::Object(written)) => {
            merge_fields(stored, understood, written).into()
        }
        (Value::Array(stored), Value::Array(understood), Value::Array(written)) => {
            written.into_iter().map(|item| merge_item(stored, understood, item)).collect()
        }
        (_, _, written) => written,
    }
}

fn merge_fields(
    stored: &Map<String, Value>,
    understood: &Map<String, Value>,
    written: Map<String, Value>,
) -> Map<String, Value> {
    let known = written.into_iter().map(|(name, value)| match (stored.get(&name), understood.get(&name)) {
        (Some(stored), Some(understood)) => (name, merge(stored, understood, value)),
        // A group that held only unknown fields was encoded as absent.
        (Some(stored @ Value::Object(_)), None) => (name, merge(stored, &Map::new().into(), value)),
        _ => (name, value),
    });
    let mut merged: Map<_, _> = known.collect();
    for (name, value) in stored.iter().filter(|(name, _)| !understood.contains_key(*name)) {
        merged.entry(name).or_insert_with(|| value.clone());
    }
    merged
}

fn merge_item(stored: &[Value], understood: &[Value], item: Value) -> Value {
    let namesake = || {
        let key = ITEM_KEYS.into_iter().find(|key| item.get(key).is_some())?;
        understood.iter().position(|known| known[key] == item[key])
    };
    let index = understood.iter().position(|known| *known == item).or_else(namesake);
    match index.and_then(|index| stored.get(index).zip(understood.get(index))) {
        Some((stored, understood)) => merge(stored, understood, item),
        None => item,
    }
}

fn first_dropped(stored: &Value, understood: &Value) -> Option<String> {
    match stored {
        Value::Object(fields) => fields.iter().find_map(|(name, value)| match understood.get(name) {
            Some(understood) => Some(format!(".{name}{}", first_dropped(value, understood)?)),
            None => is_set(value).then(|| format!(".{name}")),
        }),
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(format!("[{index}]{}", first_dropped(item, &understood[index])?))),
        _ => None,
    }
}

/// A release may write out a default that another leaves out.
fn is_set(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use crds::{Job, Phase};
    use serde_json::json;

    use super::*;

    fn newer_job() -> Value {
        json!({
            "apiVersion": "muster.dev/v1",
            "kind": "Job",
            "metadata": {"name": "a", "labels": {"old": "1"}},
            "spec": {"exclusive": false, "task": {"env": [{"name": "A", "future": 1}, {"name": "B"}]}},
            "status": {"future": [1], "reasons": [{"reason": "OutOfQubits"}]},
        })
    }

    #[test]
    fn an_edit_changes_only_what_it_sets() {
        let edited = crate::edit("jobs/default/a", &encode(&newer_job()), |job: &mut Job| {
            job.status.phase = Phase::Running;
            job.metadata.labels.clear();
            job.spec.task.env.reverse();
            job.spec.task.env[1].value = Some("set".into());
        });
        let edited: Value = serde_json::from_slice(&edited.unwrap()).unwrap();
        assert_eq!(edited["metadata"], json!({"name": "a"}));
        assert_eq!(edited["spec"]["task"]["env"][1], json!({"name": "A", "value": "set", "future": 1}));
        assert_eq!(edited["status"]["phase"], "Running");
        assert_eq!(edited["status"]["future"], json!([1]));
        assert_eq!(edited["status"]["reasons"][0]["reason"], "OutOfQubits");
    }

    #[test]
    fn a_group_of_unknown_fields_can_gain_a_known_one() {
        let mut job = newer_job();
        job["spec"]["retry"] = json!({"future": 1});
        let edited = crate::edit("", &encode(&job), |job: &mut Job| job.spec.retry.max_failures = Some(2));
        let edited: Value = serde_json::from_slice(&edited.unwrap()).unwrap();
        assert_eq!(edited["spec"]["retry"], json!({"maxFailures": 2, "future": 1}));
    }

    #[test]
    fn only_a_field_that_is_set_counts_as_not_understood() {
        let stored = encode(&newer_job());
        let job: Job = crate::read("jobs/default/a", &stored).unwrap();
        let unknown = Unknown::of(&stored, &job).unwrap();
        assert_eq!(unknown.first_field_in("spec").unwrap(), "spec.task.env[0].future");
        assert_eq!(unknown.first_field_in("metadata"), None);
        assert!(Unknown::of(&encode(&job), &job).is_none());
    }
}
