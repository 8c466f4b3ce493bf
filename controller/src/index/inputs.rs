//! Which ConfigMaps and Secrets exist. Only their keys are kept, never their values.

use std::collections::{BTreeSet, HashMap};

use crds::{Reference, TaskTemplate};
use records::keys;
use store::Key;

#[derive(Default)]
pub struct Inputs(HashMap<Key, BTreeSet<String>>);

impl Inputs {
    pub(super) fn apply(&mut self, key: &Key, names: Option<BTreeSet<String>>) {
        self.0.remove(key);
        self.0.extend(names.map(|names| (key.clone(), names)));
    }

    /// The first thing that the task cannot start without, and the key that it would come under.
    pub fn missing<'a>(&self, namespace: &str, task: &'a TaskTemplate) -> Option<(Key, Reference<'a>)> {
        task.references().filter(|reference| !reference.optional).find_map(|mut reference| {
            let key = keys::input(reference.kind, Some(namespace), reference.name);
            match self.0.get(&key) {
                Some(present) if reference.key.is_none_or(|key| present.contains(key)) => return None,
                Some(_) => {}
                None => reference.key = None,
            }
            Some((key, reference))
        })
    }
}
