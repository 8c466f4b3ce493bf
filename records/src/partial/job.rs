//! Parts of a Job, and of the template of its run.

use crds::{Failures, Phase};
use serde::Deserialize;

use super::Link;
use crate::decode;

/// The part of the status that tells how many instances wait, and why.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct JobWaiting {
    pub phase: Phase,
    pub pending: u32,
    pub reasons: Vec<Link>,
}

/// The part of the status that tells whether any instance has been placed.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct JobProgress {
    pub phase: Phase,
    pub running: u32,
    pub succeeded: u32,
    pub failures: Failures,
}

/// The image in a record under [`crate::keys::template`].
pub fn template_image(key: &str, value: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct Template {
        image: Option<String>,
    }
    decode::<Template>(key, value)?.image
}
