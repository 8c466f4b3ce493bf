//! A kind within a namespace.

use store::{Entry, Key, Store};

use crate::{
    error::{ApiError, Result},
    kinds::{InStore, Kind},
};

/// The collection that a path names. Without a namespace, that is all of a kind.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub kind: &'static Kind,
    pub namespace: Option<&'a str>,
}

impl Scope<'_> {
    pub fn key(self, name: &str) -> Key {
        self.kind.key(self.namespace, name)
    }

    pub fn get(self, store: &Store, name: &str) -> Result<Entry> {
        store.get(&self.key(name)).ok_or_else(|| ApiError::NotFound(self.kind, name.into()))
    }
}
