//! Puts together what an agent is told about its Tasks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crds::{Task, TaskState, TaskTemplate};
use protocol::link::{Assignment, Assignments, Input, Work};
use records::keys;
use store::Store;

use super::{gangs, hub::Changed, images};

pub fn assemble(store: &Store, incarnation: &str, changed: Changed, complete: bool) -> Assignments {
    let mut message = Assignments { version: changed.version, complete, ..Assignments::default() };
    let mut works = HashMap::new();
    for (uid, key) in changed.tasks {
        let Some(task) = key.and_then(|key| records::decode::<Task>(&key, &store.get(&key)?.value)) else {
            message.removed.push(uid);
            continue;
        };
        let started = task.status.state != TaskState::Staging;
        let mut work = || {
            let id = keys::template(records::owner_uid(&task), task.spec.run);
            *works.entry((id, started)).or_insert_with_key(|(id, _)| {
                let template = records::decode(id, &store.get(id)?.value)?;
                let inputs = if started { Vec::new() } else { inputs(store, &task, &template) };
                let image_digest = images::pinned(store, &task);
                message.works.push(Work { id: id.to_string(), template, image_digest, inputs });
                Some(message.works.len() - 1)
            })
        };
        // A Task of an earlier incarnation is about to be marked Lost, and one whose template is gone has
        // ended since it was read.
        let is_wanted = task.status.state.is_live() && task.spec.agent_incarnation == incarnation;
        let Some(work) = is_wanted.then(&mut work).flatten() else {
            message.ended.push(uid);
            continue;
        };
        let mut variables = BTreeMap::new();
        variables
            .extend(task.spec.scheduled_time.map(|time| ("MUSTER_SCHEDULED_TIME".into(), time.to_string())));
        if task.spec.gang && !started && task.spec.stop.is_none() {
            // The hub brings this Task up again once its gang is released.
            let Some(peers) = gangs::peers(store, &task) else { continue };
            variables.extend(peers);
        }
        let Task { metadata, spec, .. } = task;
        message.live.push(Assignment {
            uid,
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name,
            job: spec.job,
            run: spec.run,
            instance: spec.instance,
            instances: spec.instances,
            attempt: spec.attempt,
            work,
            devices: spec.devices,
            ports: spec.ports,
            variables,
            started,
            stop: spec.stop.is_some(),
            force: spec.stop.is_some_and(|stop| stop.force),
            exclusive: spec.exclusive,
        });
    }
    message.live.sort_by(|a, b| (&a.job, a.instance).cmp(&(&b.job, b.instance)));
    message
}

fn inputs(store: &Store, task: &Task, template: &TaskTemplate) -> Vec<Input> {
    let mut used: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for reference in template.references() {
        used.entry((reference.kind, reference.name)).or_default().insert(reference.key);
    }
    let present = used.into_iter().filter_map(|((kind, name), wanted)| {
        let entry = store.get(&keys::input(kind, task.metadata.namespace.as_deref(), name))?;
        let mut values = records::decode_input(kind, &entry.key, &entry.value)?;
        values.retain(|key, _| wanted.contains(&None) || wanted.contains(&Some(key)));
        Some(Input { kind, name: name.into(), values })
    });
    present.collect()
}
