//! Keeps a gang's Tasks from their agents until all of them are stored.

use std::collections::{BTreeMap, HashMap};

use crds::Task;
use records::{Peers, Unreadable, keys};
use store::Store;
use uuid::Uuid;

/// The variables that name the Task's gang, if that has been released.
pub fn peers(store: &Store, task: &Task) -> Result<Option<BTreeMap<String, String>>, Unreadable> {
    let Some(entry) = store.get(&keys::peers(records::owner_uid(task))) else { return Ok(None) };
    let peers: Peers = records::read(&entry.key, &entry.value)?;
    Ok(((peers.run, peers.attempt) == (task.spec.run, task.spec.attempt)).then_some(peers.variables))
}

/// The Tasks whose gangs are not known to be released, by their Job's uid.
#[derive(Default)]
pub struct Held(HashMap<String, Vec<Task>>);

impl Held {
    pub fn add(&mut self, task: Task) {
        self.0.entry(records::owner_uid(&task).into()).or_default().push(task);
    }

    /// Forgets the gangs that have been released or given up, and returns the agents and uids of their
    /// Tasks. A release is stored together with a Task, so it is enough to look after Tasks have changed.
    pub fn take_released(
        &mut self,
        store: &Store,
        is_live: impl Fn(&str, Uuid) -> bool,
    ) -> Vec<(String, Uuid)> {
        let whereabouts = |task: &Task| Some((task.spec.agent.clone(), task.metadata.uid.parse().ok()?));
        let is_over = |_: &String, tasks: &mut Vec<Task>| {
            let is_gone =
                |task: &mut Task| whereabouts(task).is_none_or(|(agent, uid)| !is_live(&agent, uid));
            while tasks.pop_if(is_gone).is_some() {}
            let latest = tasks.iter().max_by_key(|task| (task.spec.run, task.spec.attempt));
            latest.is_none_or(|task| peers(store, task) != Ok(None))
        };
        self.0
            .extract_if(is_over)
            .flat_map(|(_, tasks)| tasks)
            .filter_map(|task| whereabouts(&task))
            .collect()
    }
}
