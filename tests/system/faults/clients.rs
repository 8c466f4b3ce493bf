//! Writers, readers and watchers that use any server, and record all that they are told.

use std::{
    collections::BTreeSet,
    mem,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::Duration,
};

use fastrand::Rng;
use harness::{Api, Cluster, Reply, eventually, until};
use serde_json::{Value, json};

use super::{
    history::{Collection, Edit, Event, History, Kind, List, Outcome, Version, Watch, Write},
    schedule::Size,
};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const WRITERS: usize = 4;
/// All writers add to the same map until it has had this many tries, so their writes contend.
const WRITES_PER_MAP: u64 = 25;
const WATCHERS: [Collection; 4] = [Collection::Maps, Collection::Maps, Collection::Tasks, Collection::Tasks];
/// Less than many faults last, so that clients go on to other servers and leave writes in doubt.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Clients {
    apis: Vec<Api>,
    history: Mutex<History>,
    turn: AtomicUsize,
    next_entry: AtomicU64,
    acknowledged: AtomicU64,
    /// How far each of the watchers has come.
    positions: [AtomicU64; WATCHERS.len()],
}

/// Sets its flag when dropped, so that threads end after a panic too.
struct Raise<'a>(&'a AtomicBool);

impl Drop for Raise<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

impl Clients {
    pub fn new(apis: Vec<Api>) -> Self {
        let (history, turn, next_entry, acknowledged, positions) = Default::default();
        Self { apis, history, turn, next_entry, acknowledged, positions }
    }

    /// Asks one server after another, until one that is up to date answers with one of these codes.
    #[track_caller]
    pub fn insist(&self, method: &str, path: &str, body: &Value, codes: &[u16]) -> Value {
        eventually(&format!("{method} {path} is answered with one of {codes:?}"), || {
            let api = self.api(self.turn.fetch_add(1, SeqCst) % self.apis.len(), 10 * CLIENT_TIMEOUT);
            let reply = send(&api, method, path, body).filter(is_current)?;
            assert!(![400, 422].contains(&reply.code), "{}", reply.text);
            codes.contains(&reply.code).then(|| reply.expect(reply.code))
        })
    }

    /// Keeps the clients busy during the work, and then lets the watchers catch up.
    pub fn record_during(&self, size: Size, dice: &mut Rng, work: impl FnOnce()) -> History {
        let (is_over, has_caught_up) = (&AtomicBool::new(false), &AtomicBool::new(false));
        // Only a watch of over ten seconds gets a bookmark, but it also takes that long to end.
        let longest_watch = if size == Size::Long { 12 } else { 2 };
        thread::scope(|scope| {
            let _end_of_watches = Raise(has_caught_up);
            for watcher in 0..WATCHERS.len() {
                let dice = dice.fork();
                scope.spawn(move || self.keep_watching(watcher, longest_watch, dice, has_caught_up));
            }
            thread::scope(|scope| {
                let _end_of_writes = Raise(is_over);
                for mut dice in [(); WRITERS].map(|()| dice.fork()) {
                    scope.spawn(move || {
                        while !is_over.load(SeqCst) {
                            self.act(&mut dice);
                            thread::sleep(Duration::from_millis(dice.u64(..300)));
                        }
                    });
                }
                work();
            });
            self.conclude();
        });
        mem::take(&mut self.history())
    }

    fn conclude(&self) {
        for collection in [Collection::Maps, Collection::Tasks] {
            let floor = self.acknowledged.load(SeqCst);
            let body = self.insist("GET", path(collection), &Value::Null, &[200]);
            let list = list_of(collection, floor, &body);
            let last = list.objects.values().copied().max().unwrap_or_default();
            for (_, position) in WATCHERS.iter().zip(&self.positions).filter(|(it, _)| **it == collection) {
                until("the watch has seen the last change", || position.load(SeqCst) >= last);
            }
            self.history().lists.push(list);
            if collection == Collection::Maps {
                self.history().maps = items(&body).map(|map| (name(map), content(map))).collect();
            }
        }
    }

    fn act(&self, dice: &mut Rng) {
        let number = self.next_entry.fetch_add(1, SeqCst);
        let (entry, choice) = (format!("e{number}"), dice.u8(..12));
        let mut any = || self.api(dice.usize(..self.apis.len()), CLIENT_TIMEOUT);
        if choice == 0 {
            let map = format!("own-{number}");
            if let Outcome::Acknowledged(_) = self.write(&any(), "POST", &map, Edit::Add(entry)) {
                self.write(&any(), "DELETE", &map, Edit::Delete);
            }
            return;
        }
        let map = format!("shared-{}", number / WRITES_PER_MAP);
        if self.write(&any(), "PATCH", &map, Edit::Add(entry)) == Outcome::Refused {
            self.write(&any(), "POST", &map, Edit::Add(format!("first{number}")));
        }
        // Right after a write is when another server is most likely to be behind.
        if choice == 1 {
            self.list(&any(), Collection::Maps);
        }
    }

    fn write(&self, api: &Api, method: &str, map: &str, edit: Edit) -> Outcome {
        let path = if method == "POST" { MAPS.into() } else { format!("{MAPS}/{map}") };
        let body = match &edit {
            Edit::Add(entry) => {
                json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": map}, "data": {entry: ""}})
            }
            Edit::Delete => Value::Null,
        };
        let outcome = match send(api, method, &path, &body) {
            Some(reply @ Reply { code: 200 | 201, .. }) => {
                Outcome::Acknowledged(version(&reply.expect(reply.code)))
            }
            Some(Reply { code: 404 | 409, .. }) => Outcome::Refused,
            Some(Reply { code: 503, .. }) | None => Outcome::Unknown,
            Some(reply) => panic!("{method} {path} got {reply:?}"),
        };
        if let Outcome::Acknowledged(version) = outcome {
            self.acknowledged.fetch_max(version, SeqCst);
        }
        self.history().writes.push(Write { map: map.into(), edit, outcome });
        outcome
    }

    fn list(&self, api: &Api, collection: Collection) -> Option<List> {
        let floor = self.acknowledged.load(SeqCst);
        let reply = send(api, "GET", path(collection), &Value::Null).filter(is_current)?;
        let list = list_of(collection, floor, &reply.expect(200));
        self.history().lists.push(list.clone());
        Some(list)
    }

    fn keep_watching(&self, watcher: usize, longest: u64, mut dice: Rng, has_caught_up: &AtomicBool) {
        while !has_caught_up.load(SeqCst) {
            let api = self.api(dice.usize(..self.apis.len()), 10 * CLIENT_TIMEOUT);
            if let Some(start) = self.list(&api, WATCHERS[watcher]) {
                let watch = self.follow(start, &self.positions[watcher], longest, &mut dice, has_caught_up);
                self.history().watches.push(watch);
            }
            pause();
        }
    }

    /// A server that has restarted lacks the history, so this gives up only when every one has said so.
    fn follow(
        &self,
        start: List,
        position: &AtomicU64,
        longest: u64,
        dice: &mut Rng,
        stop: &AtomicBool,
    ) -> Watch {
        let mut watch = Watch { start, events: Vec::new(), resumes: 0, moves: 0 };
        let (mut expired_at, mut last_server) = (BTreeSet::new(), None);
        while !stop.load(SeqCst) && expired_at.len() < self.apis.len() {
            let (server, seen) = (dice.usize(..self.apis.len()), watch.events.len());
            if self.resume(&mut watch, server, longest, dice) == Connection::Expired {
                expired_at.insert(server);
            }
            position.store(watch.position(), SeqCst);
            if watch.events.len() == seen {
                pause();
                continue;
            }
            expired_at.clear();
            if let Some(last) = last_server.replace(server) {
                watch.resumes += 1;
                watch.moves += usize::from(last != server);
            }
        }
        watch
    }

    /// It hangs up after some number of events, which is often in the middle of a transaction.
    fn resume(&self, watch: &mut Watch, server: usize, longest: u64, dice: &mut Rng) -> Connection {
        let (from, seconds) = (watch.position(), dice.u64(1..=longest));
        let query =
            format!("watch=true&allowWatchBookmarks=true&resourceVersion={from}&timeoutSeconds={seconds}");
        let api = self.api(server, Duration::from_secs(seconds) + CLIENT_TIMEOUT);
        let Some((code, lines)) = api.try_lines(&format!("{}?{query}", path(watch.start.collection))) else {
            return Connection::Ended;
        };
        assert_eq!(code, 200);
        for line in lines.take(dice.usize(1..400)) {
            let event: Value = serde_json::from_str(&line).unwrap();
            let object = &event["object"];
            let kind = match event["type"].as_str().unwrap() {
                "ADDED" => Kind::Added,
                "MODIFIED" => Kind::Modified,
                "DELETED" => Kind::Deleted,
                "BOOKMARK" => Kind::Bookmark,
                _ if object["code"] == 410 => return Connection::Expired,
                _ => panic!("a watch sent {line}"),
            };
            watch.events.push(Event {
                kind,
                version: version(object),
                name: name(object),
                content: content(object),
            });
        }
        Connection::Ended
    }

    fn api(&self, server: usize, timeout: Duration) -> Api {
        let mut api = self.apis[server].clone();
        api.timeout = timeout;
        api
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock().unwrap()
    }
}

#[derive(PartialEq)]
enum Connection {
    Ended,
    Expired,
}

/// Keeps a client from spinning on a server that is down.
fn pause() {
    thread::sleep(Duration::from_millis(100));
}

fn send(api: &Api, method: &str, path: &str, body: &Value) -> Option<Reply> {
    let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
    api.try_send(method, path, content_type, &if body.is_null() { String::new() } else { body.to_string() })
}

fn is_current(reply: &Reply) -> bool {
    !reply.headers.contains_key("warning")
}

fn path(collection: Collection) -> &'static str {
    match collection {
        Collection::Maps => MAPS,
        Collection::Tasks => Cluster::TASKS,
    }
}

fn list_of(collection: Collection, floor: Version, body: &Value) -> List {
    let objects = items(body).map(|object| (name(object), version(object))).collect();
    List { collection, version: version(body), floor, objects }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list["items"].as_array().unwrap().iter()
}

fn name(object: &Value) -> String {
    object["metadata"]["name"].as_str().unwrap_or_default().into()
}

fn version(object: &Value) -> Version {
    object["metadata"]["resourceVersion"].as_str().unwrap().parse().unwrap()
}

fn content(object: &Value) -> BTreeSet<String> {
    let entries = object["data"].as_object().into_iter().flat_map(|data| data.keys().cloned());
    entries.chain(object["status"]["state"].as_str().map(Into::into)).collect()
}
