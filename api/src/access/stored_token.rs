//! What is stored of a user's token.

use protocol::{Secret, access::Grant};
use records::keys;
use serde::{Deserialize, Serialize};
use store::{Entry, Store};

#[derive(Serialize, Deserialize)]
pub struct StoredToken {
    pub grant: Grant,
    pub fingerprint: String,
}

impl StoredToken {
    pub fn of(entry: &Entry) -> Option<Self> {
        records::decode(&entry.key, &entry.value)
    }

    /// The record under the name that a token starts with. The token's secret is not checked here.
    pub fn named_in(store: &Store, token: &Secret) -> Option<Self> {
        Self::of(&store.get(&keys::token(token.expose().rsplit_once('.')?.0))?)
    }
}
