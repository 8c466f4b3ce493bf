//! Makes a Task, bound to an agent.

use crds::{INSTANCE_LABEL, JOB_LABEL, Job, ObjectMeta, OwnerReference, Resource, Task, TaskSpec, Time};
use records::keys;
use uuid::Uuid;

use super::visit::Visit;
use crate::{
    claims,
    state::{StoredJob, TaskEntry},
};

/// A bound on a new Task, which has at most 34 resources, 32 ports and 256 devices.
pub const TASK_BYTES: usize = 48 * 1024;

/// The name of the Job in the key of a Task.
pub fn job_named_in(key: &str) -> Option<&str> {
    key.rsplit('/').next()?.rsplitn(5, '-').nth(4)
}

impl Visit<'_> {
    /// What all the Tasks of one visit have in common.
    pub fn blank_task(&self, job: &StoredJob, run: u32) -> Task {
        let own = &job.object.metadata;
        let mut owner = OwnerReference::default();
        (owner.api_version, owner.kind, owner.controller) = (Job::API_VERSION.into(), Job::KIND.into(), true);
        (owner.name, owner.uid) = (own.name.clone(), own.uid.clone());

        let mut metadata = ObjectMeta::default();
        metadata.namespace.clone_from(&own.namespace);
        metadata.creation_timestamp = Some(Time::whole_seconds(self.now));
        metadata.labels.insert(JOB_LABEL.into(), own.name.clone());
        metadata.owner_references.push(owner);

        let mut spec = TaskSpec::default();
        (spec.job, spec.run, spec.instances) = (own.name.clone(), run, job.object.spec.instances);
        (spec.gang, spec.scheduled_time) = (job.object.spec.gang, job.object.scheduled_time());
        spec.exclusive = job.object.spec.exclusive;
        spec.resources = job.task().reservation();
        Task::new(metadata, spec)
    }

    /// A deleted Job of the same name may have left Tasks behind, and its uid may begin alike.
    fn unused_name(&self, task: &Task, instance: u32, attempt: u32) -> String {
        let mut tag = self.entry.turn.uid.clone();
        loop {
            let name = format!("{}-{tag:.6}-{}-{instance}-{attempt}", task.spec.job, task.spec.run);
            let key = keys::object(Task::PLURAL, task.metadata.namespace.as_deref(), &name);
            if !self.owners.contains_key(&key) && !self.draft.dropped.contains(&key) {
                return name;
            }
            tag = Uuid::new_v5(&Uuid::nil(), tag.as_bytes()).to_string().into();
        }
    }

    /// Fills `task` in for the agent at this index, and writes it.
    pub fn create_task(
        &mut self,
        task: &mut Task,
        job: &StoredJob,
        instance: u32,
        attempt: u32,
        agent: usize,
    ) {
        let Some(member) = self.fleet.member_at(agent) else { return };
        let job_uid = &self.entry.turn.uid;
        let name = self.unused_name(task, instance, attempt);
        // After a restore a name comes round again, and an agent may remember it. A version never does.
        let uid = Uuid::new_v5(&Uuid::nil(), format!("{job_uid}/{name}/{}", member.agent.version).as_bytes());
        (task.metadata.name, task.metadata.uid) = (name, uid.to_string());
        task.metadata.labels.insert(INSTANCE_LABEL.into(), instance.to_string());
        (task.spec.instance, task.spec.attempt, task.spec.agent) =
            (instance, attempt, member.name.to_string());
        task.spec.ports = claims::choose_ports(&job.task().ports, member, uid.as_u128() as usize);
        task.spec.devices = claims::choose_devices(&task.spec, member);
        task.spec.agent_incarnation.clone_from(&member.agent.object.status.incarnation);

        tracing::debug!(task = task.metadata.name, agent = task.spec.agent, "placed");
        let (key, stored) = (keys::of(task), records::encode(task));
        self.draft.txn.put(key.clone(), stored.clone());
        self.owners.insert(key.clone(), job_uid.clone());
        self.entry.tasks.put(key, TaskEntry::new(task, stored, 0), self.fleet);
    }
}
