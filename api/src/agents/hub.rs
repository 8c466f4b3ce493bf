//! Knows which Tasks are bound to each agent, and which agents are connected.

use std::{
    collections::{HashMap, HashSet},
    convert::Infallible,
    mem,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use crds::{Ending, Reason, TaskState};
use protocol::link::{Answer, Question};
use records::keys;
use serde::{Deserialize, de::IgnoredAny};
use store::{Feed, Key, Store, Version};
use tokio::{
    sync::{Notify, mpsc, oneshot},
    time::timeout,
};
use uuid::Uuid;

use super::gangs::Held;
use crate::{
    error::{ApiError, Result},
    kinds::{AGENT, TASK},
    metrics::Metrics,
};

const ANSWER_PATIENCE: Duration = Duration::from_secs(10);
const QUEUED_QUESTIONS: usize = 64;

pub type Asked = (Question, oneshot::Sender<Answer>);

pub struct Hub {
    store: Store,
    metrics: Arc<Metrics>,
    index: Mutex<Index>,
}

struct Index {
    feed: Feed,
    tasks: HashMap<Box<str>, HashMap<Uuid, Known>>,
    connections: HashMap<Arc<str>, Connection>,
    held: Held,
}

struct Known {
    key: Key,
    state: TaskState,
    stop: Option<GlanceStop>,
    /// Whether its agent is waiting to hear which image the run has settled on, and can be told.
    pinned: bool,
}

struct Connection {
    /// Tasks that the agent has yet to be told about. A set, so it never outgrows the Tasks themselves.
    changed: HashSet<Uuid>,
    news: Arc<Notify>,
    questions: mpsc::Sender<Asked>,
}

/// A session's end of its [`Connection`]. `questions` closes when a newer session takes over.
pub struct Attachment {
    pub news: Arc<Notify>,
    pub questions: mpsc::Receiver<Asked>,
}

/// Tasks to tell an agent about. Those without a key are gone.
pub struct Changed {
    pub version: Version,
    pub tasks: Vec<(Uuid, Option<Key>)>,
}

/// The little of a Task that the hub reads, at every change to it.
#[derive(Deserialize)]
struct Glance<'a> {
    metadata: GlanceMetadata,
    #[serde(borrow)]
    spec: GlanceSpec<'a>,
    status: GlanceStatus,
}

#[derive(Deserialize)]
struct GlanceMetadata {
    uid: Uuid,
}

#[derive(Deserialize)]
struct GlanceSpec<'a> {
    agent: &'a str,
    #[serde(default)]
    gang: bool,
    stop: Option<GlanceStop>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
struct GlanceStop {
    #[serde(default)]
    force: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GlanceStatus {
    state: TaskState,
    image_digest: Option<IgnoredAny>,
    #[serde(default)]
    reasons: Vec<GlanceLink>,
}

#[derive(Deserialize)]
struct GlanceLink {
    reason: Reason,
}

impl Hub {
    pub fn without_metrics(store: Store) -> Self {
        let metrics = Arc::new(Metrics::new(&store));
        Self::new(store, metrics)
    }

    pub(crate) fn new(store: Store, metrics: Arc<Metrics>) -> Self {
        let mut index = Index {
            feed: store.follow("", 0),
            tasks: HashMap::new(),
            connections: HashMap::new(),
            held: Held::default(),
        };
        index.reload(&store, &metrics);
        Self { store, metrics, index: Mutex::new(index) }
    }

    pub async fn follow(&self) -> Infallible {
        loop {
            let position = self.current().feed.position();
            self.store.follow("", position).moved().await;
        }
    }

    /// The index, brought up to date with the store.
    fn current(&self) -> MutexGuard<'_, Index> {
        let mut index = self.index.lock().unwrap_or_else(PoisonError::into_inner);
        let Ok(changes) = index.feed.drain() else {
            index.reload(&self.store, &self.metrics);
            return index;
        };
        let has_changed = !changes.is_empty();
        for change in changes {
            match (change.after, change.before) {
                (Some(value), _) => index.put(change.key, &value, &self.metrics),
                (None, Some((value, _))) => {
                    if let Some(task) = records::decode::<Glance>(&change.key, &value) {
                        index.remove(task.spec.agent, task.metadata.uid, &self.metrics);
                    }
                }
                (None, None) => {}
            }
        }
        if has_changed {
            index.release_gangs(&self.store);
        }
        index
    }

    /// Runs `read` while the metrics are up to date and hold still.
    pub fn while_current<T>(&self, read: impl FnOnce() -> T) -> T {
        let _index = self.current();
        read()
    }

    pub fn is_connected(&self, agent: &str) -> bool {
        self.current().connections.contains_key(agent)
    }

    /// Takes over from any earlier connection, and returns all of the agent's Tasks.
    pub fn attach(&self, agent: &Arc<str>, announce: impl FnOnce()) -> (Attachment, Changed) {
        let mut index = self.current();
        let (news, (sender, questions)) = (Arc::new(Notify::new()), mpsc::channel(QUEUED_QUESTIONS));
        let connection = Connection { changed: HashSet::new(), news: news.clone(), questions: sender };
        index.connections.insert(agent.clone(), connection);
        announce();
        let tasks = index
            .tasks
            .get(&**agent)
            .into_iter()
            .flatten()
            .map(|(uid, known)| (*uid, Some(known.key.clone())));
        (Attachment { news, questions }, Changed { version: index.feed.position(), tasks: tasks.collect() })
    }

    /// Announcing under the lock keeps a late goodbye from following the next connection's hello.
    pub fn detach(&self, agent: &str, news: &Arc<Notify>, announce: impl FnOnce()) {
        let mut index = self.current();
        if index.connections.get(agent).is_some_and(|connection| Arc::ptr_eq(&connection.news, news)) {
            index.connections.remove(agent);
            announce();
        }
    }

    /// `None` if a newer connection has taken over.
    pub fn take_changed(&self, agent: &str, news: &Arc<Notify>) -> Option<Changed> {
        let mut index = self.current();
        let connection = index.connections.get_mut(agent).filter(|it| Arc::ptr_eq(&it.news, news))?;
        let changed = mem::take(&mut connection.changed);
        let key_of = |uid| Some(index.tasks.get(agent)?.get(&uid)?.key.clone());
        Some(Changed {
            version: index.feed.position(),
            tasks: changed.into_iter().map(|uid| (uid, key_of(uid))).collect(),
        })
    }

    /// The key of a live Task, if it is this agent's.
    pub fn live_key(&self, agent: &str, uid: Uuid) -> Option<Key> {
        let index = self.current();
        index.tasks.get(agent)?.get(&uid).filter(|known| known.state.is_live()).map(|known| known.key.clone())
    }

    pub async fn ask(&self, agent: &str, question: Question) -> Result<Answer> {
        let questions = self.current().connections.get(agent).map(|connection| connection.questions.clone());
        let Some(questions) = questions else {
            self.store
                .get(&AGENT.key(None, agent))
                .ok_or_else(|| ApiError::NotFound(&AGENT, agent.into()))?;
            return Err(ApiError::Unavailable(format!("agent {agent} is not connected")));
        };
        let (reply, answer) = oneshot::channel();
        let exchange = async move {
            questions.send((question, reply)).await.ok()?;
            drop(questions);
            answer.await.ok()
        };
        match timeout(ANSWER_PATIENCE, exchange).await {
            Ok(Some(Answer::Failed(cause))) => Err(ApiError::Unavailable(format!("agent {agent}: {cause}"))),
            Ok(Some(answer)) => Ok(answer),
            Ok(None) | Err(_) => Err(ApiError::Unavailable(format!("agent {agent} did not answer"))),
        }
    }
}

impl Index {
    fn reload(&mut self, store: &Store, metrics: &Metrics) {
        let entries;
        (entries, self.feed) = store.snapshot(&keys::prefix(TASK.plural, None));
        // After a restore, a key can hold another Task than it did.
        let tasks = entries.iter().filter_map(|entry| records::decode::<Glance>(&entry.key, &entry.value));
        let present: HashSet<_> = tasks.map(|task| task.metadata.uid).collect();
        let all = self.tasks.iter().flat_map(|(agent, tasks)| tasks.keys().map(move |uid| (agent, uid)));
        let gone = all.filter(|(_, uid)| !present.contains(uid)).map(|(agent, uid)| (agent.clone(), *uid));
        for (agent, uid) in gone.collect::<Vec<_>>() {
            self.remove(&agent, uid, metrics);
        }
        for entry in &entries {
            self.put(entry.key.clone(), &entry.value, metrics);
        }
        self.release_gangs(store);
    }

    fn release_gangs(&mut self, store: &Store) {
        let known = |agent: &str, uid| self.tasks.get(agent)?.get(&uid);
        let is_live = |agent: &str, uid| known(agent, uid).is_some_and(|it| it.state.is_live());
        for (agent, uid) in self.held.take_released(store, is_live) {
            self.tell(&agent, uid);
        }
    }

    fn put(&mut self, key: Key, stored: &[u8], metrics: &Metrics) {
        let Some(Glance { metadata, spec, status }) = records::decode(&key, stored) else { return };
        let (state, stop) = (status.state, spec.stop);
        let pinned = state == TaskState::Staging && status.image_digest.is_some();
        let tasks = self.tasks.entry(spec.agent.into()).or_default();
        let is_new_member = spec.gang && state == TaskState::Staging && !tasks.contains_key(&metadata.uid);
        if is_new_member && let Some(task) = records::decode(&key, stored) {
            self.held.add(task);
        }
        let before = tasks.insert(metadata.uid, Known { key, state, stop, pinned });
        let ending = status.reasons.last().and_then(|link| Ending::caused_by(link.reason));
        metrics.record(before.as_ref().map(|known| known.state), Some(state), ending);
        if before.is_none_or(|before| {
            (before.state.is_live(), before.stop) != (state.is_live(), stop) || (pinned && !before.pinned)
        }) {
            self.tell(spec.agent, metadata.uid);
        }
    }

    fn remove(&mut self, agent: &str, uid: Uuid, metrics: &Metrics) {
        let Some(tasks) = self.tasks.get_mut(agent) else { return };
        metrics.record(tasks.remove(&uid).map(|known| known.state), None, None);
        if tasks.is_empty() {
            self.tasks.remove(agent);
        }
        self.tell(agent, uid);
    }

    fn tell(&mut self, agent: &str, uid: Uuid) {
        if let Some(connection) = self.connections.get_mut(agent) {
            connection.changed.insert(uid);
            connection.news.notify_one();
        }
    }
}
