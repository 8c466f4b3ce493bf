//! Whether an object is set aside, which means left as it is while the others go on, and why.

use crds::{Chain, Job, Link, Reason, Resource, Task};
use records::{Unreadable, keys};
use store::Key;

use crate::index::{JobEntry, Reader, SetAside, StoredJob, Subject};

pub enum Aside {
    /// Nothing is written for the object but these reasons.
    Saying(Chain),
    /// Nothing at all is written for it.
    Mute,
}

fn saying(reason: Reason, message: String, outlook: &str) -> Aside {
    Aside::Saying(Chain::from(Link::new(reason, message)).under(Reason::SetAside, outlook))
}

pub fn of_job(entry: &JobEntry, set_aside: &SetAside, reader: &Reader) -> Option<Aside> {
    refused(&Subject::Job(entry.turn.uid.clone()), set_aside).or_else(|| match &entry.job {
        Some(job) => with_unreadable_records(job, reader).or_else(|| too_new(&job.key, reader)),
        None => may_be_unreadable(entry, reader).then_some(Aside::Mute),
    })
}

pub fn of_cron_job(key: &Key, set_aside: &SetAside, reader: &Reader) -> Option<Aside> {
    refused(&Subject::Object(key.clone()), set_aside).or_else(|| too_new(key, reader))
}

fn refused(subject: &Subject, set_aside: &SetAside) -> Option<Aside> {
    let refusal = set_aside.refusal_of(subject)?;
    Some(match refusal.is_mute {
        true => Aside::Mute,
        false => saying(Reason::PlanRefused, refusal.cause.clone(), "it is tried again twice a minute"),
    })
}

/// To act on a spec without one of its fields would run something else than was asked for.
fn too_new(key: &str, reader: &Reader) -> Option<Aside> {
    let message = format!("the server that leads does not know {}", reader.unknown_spec_field(key)?);
    Some(saying(Reason::Unsupported, message, "it goes on once the servers are upgraded"))
}

/// Without those records, an instance that is running or done would be started again.
fn with_unreadable_records(job: &StoredJob, reader: &Reader) -> Option<Aside> {
    if !reader.has_unreadable() {
        return None;
    }
    let own = &job.object.metadata;
    let mut tasks = reader.unreadable_beneath(keys::prefix(Task::PLURAL, Some(job.namespace())));
    let is_own = |task: &&Unreadable| job_named_in(&task.key) == Some(&own.name);
    let (unreadable, outlook) = match reader.unreadable_records_of(&own.uid).next() {
        Some(record) => (record, "its tasks go on; to start afresh, delete the Job and apply it again"),
        None => (tasks.find(is_own)?, "it goes on once that Task is deleted"),
    };
    Some(saying(Reason::Unreadable, unreadable.to_string(), outlook))
}

/// A Task is named `JOB-TAG-RUN-INSTANCE-ATTEMPT`.
fn job_named_in(task_key: &str) -> Option<&str> {
    task_key.rsplit('/').next()?.rsplitn(5, '-').nth(4)
}

/// Whether the Tasks and records of an entry without a Job could be those of a Job that is only unreadable.
fn may_be_unreadable(entry: &JobEntry, reader: &Reader) -> bool {
    reader.unreadable_beneath(keys::prefix(Job::PLURAL, None)).next().is_some()
        && entry.tasks.job_key().is_none_or(|key| reader.unreadable(&key).is_some())
}
