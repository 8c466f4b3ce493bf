//! Who a request is from, what they may do, and the credentials that say so.

mod certificate;
mod credentials;
mod files;
mod follow;
mod identity;
mod policy;
mod stored_token;

pub use self::{
    certificate::server_tls,
    credentials::{Credentials, Keyring, StartError},
    files::Files,
    follow::follow,
    identity::{ADMINISTRATOR, Identity, Presented, administrator},
    policy::{Action, ObjectAction},
    stored_token::StoredToken,
};
