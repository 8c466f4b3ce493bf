//! Gets ConfigMaps and Secrets to an agent: each once, and only the keys that its tasks use.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use crds::{InputKind, TaskTemplate};
use protocol::link::{Down, Input};
use records::keys;
use store::{Entry, Key, Store, Version};

use super::assignments::Unfit;

/// The most that one task's inputs may take as they are sent. That allows for 128 of the largest size.
pub const MAX_TASK_BYTES: usize = 192 << 20;
/// How much an agent keeps for later tasks.
const KEPT_BYTES: usize = 32 << 20;
/// What an input counts for beside its size, which bounds their number.
const OVERHEAD_BYTES: usize = 4 << 10;

/// Some keys of an input. `None` is all of them.
type Keys = Option<BTreeSet<String>>;

/// What a template takes from a ConfigMap or Secret that exists.
pub struct Use {
    kind: InputKind,
    name: String,
    entry: Entry,
    keys: Keys,
}

pub fn uses(store: &Store, namespace: Option<&str>, template: &TaskTemplate) -> Vec<Use> {
    let mut used: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for reference in template.references() {
        used.entry((reference.kind, reference.name)).or_default().push(reference.key);
    }
    let present = used.into_iter().filter_map(|((kind, name), wanted)| {
        let entry = store.get(&keys::input(kind, namespace, name))?;
        let keys = wanted.into_iter().map(|key| key.map(String::from)).collect();
        Some(Use { kind, name: name.into(), entry, keys })
    });
    present.collect()
}

impl Use {
    fn id(&self) -> String {
        format!("{}@{}", self.entry.key, self.entry.version)
    }

    fn read(&self, keys: &Keys) -> Result<Input, Unfit> {
        let values = records::decode_input(self.kind, &self.entry.key, &self.entry.value);
        let mut values = values.ok_or_else(|| Unfit::Unreadable(self.entry.key.to_string()))?;
        values.retain(|key, _| keys.as_ref().is_none_or(|keys| keys.contains(key)));
        Ok(Input { kind: self.kind, name: self.name.clone(), values })
    }
}

/// Copies for an agent that keeps none, and about how many bytes they take as they are sent.
pub fn copies(uses: &[Use]) -> Result<(Vec<Arc<Input>>, usize), Unfit> {
    let mut inputs = Vec::new();
    let mut bytes = 0;
    for used in uses {
        let input = used.read(&used.keys)?;
        bytes += input.values.iter().map(|(key, value)| key.len() + value.0.len() * 4 / 3).sum::<usize>();
        if bytes > MAX_TASK_BYTES {
            return Err(Unfit::TooLarge);
        }
        inputs.push(Arc::new(input));
    }
    Ok((inputs, bytes))
}

/// The [`Down::Input`]s that are on their way, so that a thousand agents' sessions share one copy.
#[derive(Default)]
pub struct Encodings(Mutex<HashMap<(String, Keys), Weak<String>>>);

impl Encodings {
    fn of(&self, used: &Use, keys: Keys) -> Result<Arc<String>, Unfit> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let part = (used.id(), keys);
        if let Some(message) = known.get(&part).and_then(Weak::upgrade) {
            return Ok(message);
        }
        let message = Down::Input { id: used.id(), input: used.read(&part.1)? };
        let message = Arc::new(serde_json::to_string(&message).expect("an input has only text keys"));
        known.retain(|_, message| message.strong_count() > 0);
        known.insert(part, Arc::downgrade(&message));
        Ok(message)
    }
}

/// The server's account of the inputs that one agent keeps.
pub struct AgentCache {
    encodings: Arc<Encodings>,
    kept: BTreeMap<String, Kept>,
    bytes: usize,
    clock: u64,
}

struct Kept {
    key: Key,
    version: Version,
    keys: Keys,
    bytes: usize,
    last_used: u64,
}

impl AgentCache {
    pub fn new(encodings: Arc<Encodings>) -> Self {
        Self { encodings, kept: BTreeMap::new(), bytes: 0, clock: 0 }
    }

    /// The ids of these inputs, and the messages with what the agent lacks of them. Those must be sent.
    pub fn supply(&mut self, uses: &[Use]) -> Result<(Vec<String>, Vec<Arc<String>>), Unfit> {
        let mut messages = Vec::new();
        let mut bytes = 0;
        for used in uses {
            let kept = self.kept.get(&used.id());
            let lacking = match (kept.map(|kept| &kept.keys), &used.keys) {
                (Some(None), _) => None,
                (Some(Some(has)), Some(wanted)) => (!wanted.is_subset(has)).then(|| Some(wanted - has)),
                (_, wanted) => Some(wanted.clone()),
            };
            let message = lacking.map(|keys| self.encodings.of(used, keys)).transpose()?;
            bytes += message.as_ref().map_or_else(|| kept.map_or(0, |kept| kept.bytes), |it| it.len());
            if bytes > MAX_TASK_BYTES {
                return Err(Unfit::TooLarge);
            }
            messages.push(message);
        }
        self.clock += 1;
        for (used, message) in uses.iter().zip(&messages) {
            self.note(used, message.as_ref().map_or(0, |it| it.len() + OVERHEAD_BYTES));
        }
        Ok((uses.iter().map(Use::id).collect(), messages.into_iter().flatten().collect()))
    }

    fn note(&mut self, used: &Use, added_bytes: usize) {
        let kept = self.kept.entry(used.id()).or_insert_with(|| Kept {
            key: used.entry.key.clone(),
            version: used.entry.version,
            keys: Some(BTreeSet::new()),
            bytes: 0,
            last_used: 0,
        });
        kept.keys = kept.keys.as_ref().zip(used.keys.as_ref()).map(|(has, wanted)| has | wanted);
        kept.bytes += added_bytes;
        kept.last_used = self.clock;
        self.bytes += added_bytes;
    }

    /// Gives up what has been changed or deleted, and returns its ids.
    pub fn drop_outdated(&mut self, store: &Store) -> Vec<String> {
        let is_outdated =
            |kept: &Kept| store.get(&kept.key).is_none_or(|entry| entry.version != kept.version);
        let outdated = self.kept.extract_if(.., |_, kept| is_outdated(kept));
        outdated.inspect(|(_, kept)| self.bytes -= kept.bytes).map(|(id, _)| id).collect()
    }

    /// Gives up what has been unused for longest, until the rest is within the budget, and returns its ids.
    pub fn drop_surplus(&mut self) -> Vec<String> {
        let mut ids = Vec::new();
        while self.bytes > KEPT_BYTES
            && let Some(id) =
                self.kept.iter().min_by_key(|(_, kept)| kept.last_used).map(|(id, _)| id.clone())
        {
            self.bytes -= self.kept.remove(&id).map_or(0, |kept| kept.bytes);
            ids.push(id);
        }
        ids
    }
}
