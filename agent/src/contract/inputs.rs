//! The ConfigMaps and Secrets that come with a task, for its launch spec and for the pull of its image.

use crds::{Binary, Ending, Reference};
use protocol::link::Work;

use super::failure::Failure;

/// The keys and values that a reference stands for. The controller places no task whose inputs are missing. So a
/// missing input has only just been deleted, and the next attempt waits for it.
pub fn look_up<'a>(work: &'a Work, reference: Reference) -> Result<Vec<(&'a String, &'a Binary)>, Failure> {
    let input = work.inputs.iter().find(|input| input.kind == reference.kind && input.name == reference.name);
    let values = input.and_then(|input| match reference.key {
        Some(key) => Some(vec![input.values.get_key_value(key)?]),
        None => Some(input.values.iter().collect()),
    });
    (values.or(reference.optional.then(Vec::new))).ok_or_else(|| {
        Failure::new(Ending::Declined, format!("{reference} was deleted before the task started"))
    })
}
