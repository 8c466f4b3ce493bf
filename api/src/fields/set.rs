//! A set of an object's fields, as a tree.

use std::collections::{BTreeMap, HashMap};

use serde_json::{Map, Value};

use super::{field_schema, parts};

/// Far deeper than any kind. A client can write `managedFields`, and the result must stay readable.
const MAX_DEPTH: usize = 32;

/// What identifies an object or is the server's to write has no owner.
const UNOWNED: [&str; 3] = ["f:apiVersion", "f:kind", "f:status"];
const OWNED_METADATA: [&str; 5] =
    ["f:generateName", "f:labels", "f:annotations", "f:finalizers", "f:ownerReferences"];

/// No child is ever empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FieldSet {
    is_member: bool,
    children: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    /// All the fields of an object.
    pub fn of(object: &Value, schema: &Value) -> Self {
        Self::changed(&Value::Null, object, schema)
    }

    /// What a manager that owns this set owns once it has applied a manifest. A field of a newer release stays
    /// its own for as long as the manifest has it.
    pub fn after_apply(&self, manifest: &Value, schema: &Value) -> Self {
        let mut owned = Self::of(manifest, schema);
        owned.add(&self.unknown_in(manifest, schema));
        owned
    }

    fn unknown_in(&self, value: &Value, schema: &Value) -> Self {
        let Some(known) = parts(value, schema) else { return Self::default() };
        let beneath_known = known.into_iter().filter_map(|part| {
            let child = self.child(&part.step)?.unknown_in(part.value, part.schema);
            Some((part.step, child))
        });
        let fields = value.as_object().into_iter().flat_map(Map::keys);
        let unknown = fields.filter(|name| field_schema(schema, name).is_none()).filter_map(|name| {
            let step = format!("f:{name}");
            let child = self.child(&step)?.clone();
            Some((step, child))
        });
        Self::from_parts(false, beneath_known.chain(unknown))
    }

    /// The fields of `new` that `old` lacks, or has another value for.
    pub fn changed(old: &Value, new: &Value, schema: &Value) -> Self {
        let mut set = Self::differing(old, new, schema);
        set.children.retain(|step, child| {
            if step == "f:metadata" {
                child.children.retain(|step, _| OWNED_METADATA.contains(&step.as_str()));
            }
            !UNOWNED.contains(&step.as_str()) && !child.is_empty()
        });
        set
    }

    fn differing(old: &Value, new: &Value, schema: &Value) -> Self {
        let Some(new_parts) = parts(new, schema) else {
            return Self { is_member: old != new, ..Self::default() };
        };
        let old_parts: HashMap<_, _> =
            parts(old, schema).into_iter().flatten().map(|part| (part.step, part.value)).collect();
        let children = new_parts.into_iter().map(|part| {
            let old = old_parts.get(&part.step).copied();
            let mut child = Self::differing(old.unwrap_or(&Value::Null), part.value, part.schema);
            child.is_member |= new.is_array() && old.is_none();
            (part.step, child)
        });
        Self::from_parts(false, children)
    }

    fn from_parts(is_member: bool, children: impl Iterator<Item = (String, Self)>) -> Self {
        Self { is_member, children: children.filter(|(_, child)| !child.is_empty()).collect() }
    }

    pub fn is_empty(&self) -> bool {
        !self.is_member && self.children.is_empty()
    }

    pub fn child(&self, step: &str) -> Option<&Self> {
        self.children.get(step)
    }

    pub fn add(&mut self, other: &Self) {
        self.is_member |= other.is_member;
        for (step, child) in &other.children {
            self.children.entry(step.clone()).or_default().add(child);
        }
    }

    pub fn without(&self, other: &Self) -> Self {
        let children = self.children.iter().map(|(step, child)| {
            (step.clone(), other.child(step).map_or_else(|| child.clone(), |other| child.without(other)))
        });
        Self::from_parts(self.is_member && !other.is_member, children)
    }

    pub fn shared_with(&self, other: &Self) -> Self {
        self.without(&self.without(other))
    }

    /// The paths of up to `most` fields, written as in `.spec.task.env[name="A"].value`.
    pub fn paths(&self, prefix: &str, most: usize, paths: &mut Vec<String>) {
        if self.is_member {
            paths.push(prefix.into());
        }
        for (step, child) in &self.children {
            if paths.len() >= most {
                return;
            }
            let step = match step.split_once(':') {
                Some(("f", name)) => format!(".{name}"),
                Some(("k", key)) => {
                    let key: Map<_, _> = serde_json::from_str(key).unwrap_or_default();
                    let pairs: Vec<_> = key.iter().map(|(name, value)| format!("{name}={value}")).collect();
                    format!("[{}]", pairs.join(","))
                }
                other => format!("[={}]", other.map_or("", |(_, value)| value)),
            };
            child.paths(&format!("{prefix}{step}"), most, paths);
        }
    }

    /// Reads `fieldsV1`. `None` if it is malformed.
    pub fn decode(tree: &Map<String, Value>) -> Option<Self> {
        Self::decode_within(tree, MAX_DEPTH).map(|set| Self { is_member: false, ..set })
    }

    fn decode_within(tree: &Map<String, Value>, depth: usize) -> Option<Self> {
        let children = tree.iter().filter(|(step, _)| *step != ".").map(|(step, child)| {
            ["f:", "k:", "v:"].iter().find(|form| step.starts_with(*form))?;
            Some((step.clone(), Self::decode_within(child.as_object()?, depth.checked_sub(1)?)?))
        });
        Some(Self {
            is_member: tree.is_empty() || tree.contains_key("."),
            children: children.collect::<Option<_>>()?,
        })
    }

    pub fn encode(&self) -> Map<String, Value> {
        let itself = (self.is_member && !self.children.is_empty()).then(|| (".".into(), Map::new()));
        let children = self.children.iter().map(|(step, child)| (step.clone(), child.encode()));
        itself.into_iter().chain(children).map(|(step, tree)| (step, Value::Object(tree))).collect()
    }
}
