//! The kinds that are served, and the little in which they differ.

use std::{fmt, sync::Arc};

use bytes::Bytes;
use crds::{
    Agent, ConfigMap, CronJob, Event, Job, Namespace, NamespacePhase, Node, Pod, Quota, Reason, Resource,
    Secret, Stop, Task,
};
use jiff::Timestamp;
use records::Unreadable;
use serde::Serialize;
use serde_json::Value;
use store::{Entry, Key, Store};

use crate::{
    error::Result,
    objects::{
        admission::{self, Admitted, Submission},
        authorship,
        columns::{self, Column, Tabular},
        projection,
        removal::{self, Removal},
    },
    unreadable::stand_in,
};

pub static JOB: Kind = Kind::of::<Job>();
pub static TASK: Kind = Kind::of::<Task>();
pub static AGENT: Kind = Kind::of::<Agent>();
pub static CRON_JOB: Kind = Kind::of::<CronJob>();
pub static QUOTA: Kind = Kind::of::<Quota>();
pub static NAMESPACE: Kind = Kind::of::<Namespace>();
pub static CONFIG_MAP: Kind = Kind::of::<ConfigMap>();
pub static SECRET: Kind = Kind::of::<Secret>();
pub static EVENT: Kind = Kind::of::<Event>();
pub static POD: Kind = Kind::view::<Pod, Task>(projection::pod);
pub static NODE: Kind = Kind::view::<Node, Agent>(projection::node);
pub static KINDS: [&Kind; 11] =
    [&JOB, &TASK, &AGENT, &CRON_JOB, &QUOTA, &NAMESPACE, &CONFIG_MAP, &SECRET, &EVENT, &POD, &NODE];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
}

impl Verb {
    pub const ALL: &[Self] = &[
        Self::Get,
        Self::List,
        Self::Watch,
        Self::Create,
        Self::Update,
        Self::Patch,
        Self::Delete,
        Self::DeleteCollection,
    ];
    const READ: &[Self] = &[Self::Get, Self::List, Self::Watch];
    const READ_AND_DELETE: &[Self] =
        &[Self::Get, Self::List, Self::Watch, Self::Delete, Self::DeleteCollection];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub trait Served: Resource + Tabular {
    const VERBS: &[Verb] = Verb::ALL;
    const SHORT_NAMES: &[&str] = &[];
    const SUBRESOURCES: &[&str] = &[];
    /// What field selectors can test, beside the name and the namespace.
    const FIELDS: &[&str] = &[];
    /// Whether a delete only marks the object, and a part of Muster removes it later.
    const LINGERS: bool = false;
    const TAKES_FIRST_STATUS: bool = false;
    /// Whether only an administrator of the whole cluster may write it.
    const SET_BY_OPERATORS: bool = !Self::NAMESPACED;
    /// Why it cannot be deleted with its dependents left behind, if it cannot.
    const NO_ORPHANS: Option<&str> = None;

    /// Sets the parts of a submitted object that are not the client's to write.
    fn settle(&mut self, _current: Option<Self>) {}

    /// Notes who made a write. Returns a warning if the write stops another user's work.
    fn attribute(&mut self, _current: Option<&Self>, _user: &str) -> Option<String> {
        None
    }

    /// What a delete with no grace period adds to the mark.
    fn stop_by_force(&mut self) {}

    /// A field that differs from the stored object's, though it may not.
    fn frozen_field(&self, _current: &Self) -> Option<&'static str> {
        None
    }
}

impl Served for Job {
    const SUBRESOURCES: &[&str] = &["status", "scale", "why"];
    const FIELDS: &[&str] = &["status.phase"];
    const NO_ORPHANS: Option<&str> = Some("its Tasks cannot run without it");

    fn settle(&mut self, current: Option<Self>) {
        self.status = current.map(|job| job.status).unwrap_or_default();
    }

    fn attribute(&mut self, current: Option<&Self>, user: &str) -> Option<String> {
        authorship::attribute(self, current, user)
    }
}

impl Served for Task {
    const VERBS: &[Verb] = Verb::READ_AND_DELETE;
    const NO_ORPHANS: Option<&str> = Some("the controller removes it as soon as it has stopped");
    const SUBRESOURCES: &[&str] = &["status", "log"];
    const FIELDS: &[&str] =
        &["spec.job", "spec.run", "spec.instance", "spec.attempt", "spec.agent", "status.state"];
    const LINGERS: bool = true;

    fn settle(&mut self, current: Option<Self>) {
        self.status = current.map(|task| task.status).unwrap_or_default();
    }

    fn stop_by_force(&mut self) {
        if self.status.state.is_live() {
            let deleted = || Stop::new(Reason::Deleted, "the Task was deleted with no grace period");
            self.spec.stop.get_or_insert_with(deleted).force = true;
        }
    }
}

impl Served for Agent {
    const SUBRESOURCES: &[&str] = &["status", "why"];
    const TAKES_FIRST_STATUS: bool = true;

    /// An Agent that a client creates is a simulated one, which brings its offer and runtimes along.
    fn settle(&mut self, current: Option<Self>) {
        let given = std::mem::take(&mut self.status);
        (self.status.offer, self.status.runtimes) = (given.offer, given.runtimes);
        if let Some(current) = current {
            self.status = current.status;
        }
        self.metadata.labels.insert("hostname".into(), self.metadata.name.clone());
    }
}

impl Served for CronJob {
    const SHORT_NAMES: &[&str] = &["cj"];
    const SUBRESOURCES: &[&str] = &["status"];

    fn settle(&mut self, current: Option<Self>) {
        self.status = current.map(|cron_job| cron_job.status).unwrap_or_default();
    }

    fn attribute(&mut self, current: Option<&Self>, user: &str) -> Option<String> {
        if current.is_none_or(|current| !self.has_spec_of(current)) {
            self.status.submitted_by = user.into();
        }
        None
    }
}

impl Served for Quota {
    const SET_BY_OPERATORS: bool = true;
    const SUBRESOURCES: &[&str] = &["status"];

    fn settle(&mut self, current: Option<Self>) {
        self.status = current.map(|quota| quota.status).unwrap_or_default();
    }
}

impl Served for Namespace {
    const VERBS: &[Verb] =
        &[Verb::Get, Verb::List, Verb::Watch, Verb::Create, Verb::Update, Verb::Patch, Verb::Delete];
    const NO_ORPHANS: Option<&str> = Some("what it holds cannot exist without it");
    const SHORT_NAMES: &[&str] = &["ns"];
    const SUBRESOURCES: &[&str] = &["status"];
    const FIELDS: &[&str] = &["status.phase"];
    const LINGERS: bool = true;

    fn settle(&mut self, _: Option<Self>) {
        let deleted = self.metadata.deletion_timestamp.is_some();
        self.status.phase = if deleted { NamespacePhase::Terminating } else { NamespacePhase::Active };
    }
}

impl Served for ConfigMap {
    const SHORT_NAMES: &[&str] = &["cm"];

    fn frozen_field(&self, current: &Self) -> Option<&'static str> {
        sealed(current.immutable, self.immutable, self.has_spec_of(current))
    }
}

impl Served for Secret {
    const FIELDS: &[&str] = &["type"];

    fn settle(&mut self, _: Option<Self>) {
        self.data = self.clone().into_values();
        self.string_data.clear();
    }

    fn frozen_field(&self, current: &Self) -> Option<&'static str> {
        (self.purpose != current.purpose).then_some("type").or(sealed(
            current.immutable,
            self.immutable,
            self.has_spec_of(current),
        ))
    }
}

fn sealed(was_immutable: Option<bool>, is_immutable: Option<bool>, same_data: bool) -> Option<&'static str> {
    match (was_immutable, is_immutable) {
        (Some(true), _) if !same_data => Some("data"),
        (Some(true), None | Some(false)) => Some("immutable"),
        _ => None,
    }
}

impl Served for Event {
    const VERBS: &[Verb] = Verb::READ_AND_DELETE;
    const SHORT_NAMES: &[&str] = &["ev"];
    const FIELDS: &[&str] = &[
        "involvedObject.apiVersion",
        "involvedObject.kind",
        "involvedObject.namespace",
        "involvedObject.name",
        "involvedObject.uid",
        "involvedObject.resourceVersion",
        "involvedObject.fieldPath",
        "reason",
        "source",
        "type",
    ];
}

impl Served for Pod {
    const VERBS: &[Verb] = Verb::READ;
    const SHORT_NAMES: &[&str] = &["po"];
    const SUBRESOURCES: &[&str] = &["status", "log"];
    const FIELDS: &[&str] = &["spec.nodeName", "status.phase"];
}

impl Served for Node {
    const VERBS: &[Verb] = Verb::READ;
    const SHORT_NAMES: &[&str] = &["no"];
    const SUBRESOURCES: &[&str] = &["status"];
}

/// Makes the object that is served from the one that is stored.
pub type Projection = fn(&Store, &Entry) -> Option<Bytes>;

/// A [`Served`] type as data, so that the handlers are compiled once.
#[derive(Debug)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
    /// The plural of the kind that is stored. For a view, that is another kind.
    pub stored_as: &'static str,
    pub projection: Option<Projection>,
    pub no_orphans: Option<&'static str>,
    pub namespaced: bool,
    pub set_by_operators: bool,
    pub verbs: &'static [Verb],
    pub short_names: &'static [&'static str],
    pub subresources: &'static [&'static str],
    pub fields: &'static [&'static str],
    pub columns: &'static [Column],
    pub schema: fn() -> Arc<Value>,
    pub cells: fn(&[u8], Timestamp) -> Vec<Value>,
    /// Whether a stored value decodes as this kind.
    pub verify: fn(&Entry) -> Result<(), Unreadable>,
    /// What is sent in the place of a stored value that does not.
    pub stand_in: fn(&Entry, &Unreadable) -> Bytes,
    pub admit: fn(Submission) -> Result<Admitted>,
    pub after_delete: fn(&Entry, Removal) -> Result<Option<Bytes>, Unreadable>,
}

impl Kind {
    const fn of<R: Served>() -> Self {
        Self {
            api_version: R::API_VERSION,
            name: R::KIND,
            plural: R::PLURAL,
            stored_as: R::PLURAL,
            projection: None,
            no_orphans: R::NO_ORPHANS,
            namespaced: R::NAMESPACED,
            set_by_operators: R::SET_BY_OPERATORS,
            verbs: R::VERBS,
            short_names: R::SHORT_NAMES,
            subresources: R::SUBRESOURCES,
            fields: R::FIELDS,
            columns: R::COLUMNS,
            schema: crds::schema::<R>,
            cells: columns::cells::<R>,
            verify: verify::<R>,
            stand_in: stand_in::<R>,
            admit: admission::admit::<R>,
            after_delete: removal::after_delete::<R>,
        }
    }

    const fn view<R: Served, Stored: Resource>(projection: Projection) -> Self {
        let projection = Some(projection);
        Self {
            stored_as: Stored::PLURAL,
            projection,
            verify: verify::<Stored>,
            stand_in: stand_in::<Stored>,
            ..Self::of::<R>()
        }
    }

    pub fn allows(&self, verb: Verb) -> bool {
        self.verbs.contains(&verb)
    }

    /// Whether Kubernetes has this kind too, so that its clients treat it as built in.
    pub fn is_core(&self) -> bool {
        self.group().is_empty()
    }

    pub fn group(&self) -> &'static str {
        self.api_version.rsplit_once('/').map_or("", |(group, _)| group)
    }

    pub fn key(&self, namespace: Option<&str>, name: &str) -> Key {
        records::keys::object(self.stored_as, namespace, name)
    }
}

fn verify<R: Resource>(entry: &Entry) -> Result<(), Unreadable> {
    let unreadable = |cause| Unreadable { key: entry.key.to_string(), cause };
    // Decoding does not check the text of fields that it does not know.
    str::from_utf8(&entry.value).map_err(|error| unreadable(error.to_string()))?;
    let own_key = records::keys::of(&records::read::<R>(&entry.key, &entry.value)?);
    if own_key == entry.key { Ok(()) } else { Err(unreadable(format!("it calls itself {own_key:?}"))) }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.plural == other.plural
    }
}

/// As in messages: `jobs.muster.dev`.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(self.plural),
            group => write!(f, "{}.{group}", self.plural),
        }
    }
}
