//! The Pod and Node views. They are made from a Task or an Agent each time that they are sent.

use bytes::Bytes;
use crds::{Agent, Node, Pod, Task};
use records::{keys, partial};
use store::{Entry, Store};

pub fn pod(store: &Store, entry: &Entry) -> Option<Bytes> {
    let task: Task = records::decode(&entry.key, &entry.value)?;
    let template = store.get(&keys::template(records::owner_uid(&task), task.spec.run));
    let image = template.and_then(|entry| partial::template_image(&entry.key, &entry.value));
    Some(records::encode(&Pod::of(task, image.unwrap_or_default())))
}

pub fn node(_: &Store, entry: &Entry) -> Option<Bytes> {
    Some(records::encode(&Node::from(records::decode::<Agent>(&entry.key, &entry.value)?)))
}
