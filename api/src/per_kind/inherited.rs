//! What a newer release stored in an object, and this one would refuse or drop. A write may leave that as it
//! is, or take it out, but not change it.

use std::cell::{OnceCell, RefCell};

use crds::{FieldError, FieldPath, Problem, Resource, Step, UnknownFields};
use serde_json::Value;

/// Compares a manifest's mistakes with those of the object that it replaces.
pub struct Inherited<'a> {
    stored: &'a [u8],
    manifest: &'a Value,
    /// The stored object's mistakes, each with the value that it is about. Few writes need them.
    mistakes: OnceCell<Vec<(FieldError, Value)>>,
    /// The excused fields that decoding loses.
    lost: RefCell<Vec<FieldPath>>,
}

impl<'a> Inherited<'a> {
    pub fn new(stored: &'a [u8], manifest: &'a Value) -> Self {
        Self { stored, manifest, mistakes: OnceCell::new(), lost: RefCell::default() }
    }

    /// Whether the stored object has the same mistake, with the same value.
    pub fn excuses<R: Resource>(&self, error: &FieldError) -> bool {
        let given = value_at(self.manifest, &error.path);
        let mut mistakes = self.mistakes.get_or_init(|| mistakes_in::<R>(self.stored)).iter();
        let is_inherited = mistakes.any(|(stored, value)| {
            stored.problem == error.problem && is_same_field(&stored.path, &error.path) && value == given
        });
        if is_inherited && matches!(error.problem, Problem::UnknownField { .. } | Problem::NotOneOf { .. }) {
            self.lost.borrow_mut().push(error.path.clone());
        }
        is_inherited
    }

    /// Copies the excused fields from the manifest into the object that was made of it.
    pub fn put_back(&self, object: &mut Value) {
        for path in self.lost.borrow().iter() {
            if let Some(place) = place_for(object, path) {
                *place = value_at(self.manifest, path).clone();
            }
        }
    }
}

fn mistakes_in<R: Resource>(stored: &[u8]) -> Vec<(FieldError, Value)> {
    let Ok(Value::Object(mut fields)) = serde_json::from_slice(stored) else { return Vec::new() };
    fields.shift_remove("status");
    let object = Value::Object(fields);
    let found = RefCell::new(Vec::new());
    let note = |error: &FieldError| {
        found.borrow_mut().push((error.clone(), value_at(&object, &error.path).clone()));
        true
    };
    drop(crds::check_excusing::<R>(object.clone(), UnknownFields::Refuse, &note));
    found.into_inner()
}

/// An item may have moved within its list.
fn is_same_field(one: &FieldPath, other: &FieldPath) -> bool {
    let is_same_step =
        |steps: (&Step, &Step)| matches!(steps, (Step::Item(_), Step::Item(_))) || steps.0 == steps.1;
    one.0.len() == other.0.len() && one.0.iter().zip(&other.0).all(is_same_step)
}

fn value_at<'a>(object: &'a Value, path: &FieldPath) -> &'a Value {
    path.0.iter().fold(object, |value, step| match step {
        Step::Field(name) => &value[name],
        Step::Item(index) => &value[index],
    })
}

/// Creates the groups of fields on the way.
fn place_for<'a>(object: &'a mut Value, path: &FieldPath) -> Option<&'a mut Value> {
    path.0.iter().try_fold(object, |value, step| match step {
        Step::Field(name) => (value.is_object() || value.is_null()).then(|| &mut value[name]),
        Step::Item(index) => value.get_mut(index),
    })
}

/// Removes the fields that are in neither `understood` nor `patched`: unknown ones that a patch took out.
/// Returns whether there were any.
pub fn drop_removed(value: &mut Value, understood: &Value, patched: &Value) -> bool {
    let mut has_dropped = false;
    match value {
        Value::Object(fields) => fields.retain(|name, field| {
            let stays = understood.get(name).or(patched.get(name)).is_some();
            has_dropped |= !stays || drop_removed(field, &understood[name], &patched[name]);
            stays
        }),
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                has_dropped |= drop_removed(item, &understood[index], &patched[index]);
            }
        }
        _ => {}
    }
    has_dropped
}
