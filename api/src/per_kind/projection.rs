//! The Pod and Node views. They are made from a Task or an Agent each time that they are sent.

use bytes::Bytes;
use crds::{Agent, Node, Pod, Task};
use records::keys;
use serde::Deserialize;
use store::{Entry, Store};

pub fn pod(store: &Store, entry: &Entry) -> Option<Bytes> {
    #[derive(Deserialize)]
    struct Template {
        image: Option<String>,
    }
    let task: Task = records::decode(&entry.key, &entry.value)?;
    let template = store.get(&keys::template(records::owner_uid(&task), task.spec.run));
    let image = template.and_then(|entry| records::decode::<Template>(&entry.key, &entry.value)?.image);
    Some(records::encode(&Pod::of(task, image.unwrap_or_default())))
}

pub fn node(_: &Store, entry: &Entry) -> Option<Bytes> {
    Some(records::encode(&Node::from(records::decode::<Agent>(&entry.key, &entry.value)?)))
}
