//! Deletes Tasks and records that are no longer needed.

use records::keys;
use store::Key;

use super::{draft::Room, leases, visit::Visit};

impl Visit<'_> {
    /// For a Job that is gone. Its live Tasks are kept, holding their resources, until they have ended.
    pub fn clear_away(&mut self) {
        self.stop_all();
        self.keep_room(None);
        self.drop_peers_unless(false);
        for (_, key) in std::mem::take(&mut self.entry.tasks.uncounted) {
            self.note_stray_lease(&key);
            self.pass_on_stray_lease(keys::namespace_of(&key));
        }
        self.pass_on_stray_lease(&self.entry.turn.namespace.clone());
        self.drop_surplus(0, 0);
        self.drop_unreadable_records();
        if self.entry.run.is_some() && self.claim(Room::DELETE) {
            self.draft.txn.delete(keys::run(&self.entry.turn.uid));
            self.entry.run = None;
        }
    }

    /// The Job may have been a CronJob's, whose next has to wait for the lease too.
    fn pass_on_stray_lease(&mut self, namespace: &str) {
        let Some(granted) = self.entry.stray_lease else { return };
        let leases = &mut self.crons.stray_leases;
        let latest = leases.entry(namespace.into()).or_default();
        *latest = granted.max(*latest);
        leases.retain(|_, granted| *granted + leases::longest(self.agent_timeout) > self.listened);
    }

    /// Drops finished Tasks beyond `keep`, templates that nothing runs, and the progress of earlier runs.
    /// The current run's progress is not in the entry during a visit.
    pub fn drop_surplus(&mut self, keep: u32, current_run: u32) {
        while self.entry.tasks.uncounted.is_empty()
            && let Some(key) = self.entry.tasks.surplus(keep)
            && self.drop_task(&key)
        {}

        let uid = self.entry.turn.uid.clone();
        let unused = |run: &u32| *run != current_run && !self.entry.tasks.has_live_in(*run);
        for run in self.entry.templates.keys().copied().filter(unused).collect::<Vec<_>>() {
            if self.claim(Room::DELETE.and(Room::DELETE)) {
                self.draft.txn.delete(keys::template(&uid, run));
                if self.entry.templates.remove(&run).is_some_and(|template| template.image.is_some()) {
                    self.draft.txn.delete(keys::image(&uid, run));
                }
            }
        }
        while !self.entry.progress.is_empty()
            && self.claim(Room::DELETE)
            && let Some(mut stale) = self.entry.progress.first_entry()
        {
            if let Some(shard) = stale.get_mut().shards.pop_first() {
                self.draft.txn.delete(keys::progress(&uid, *stale.key(), shard));
            }
            if stale.get().shards.is_empty() {
                stale.remove();
            }
        }
    }

    pub fn drop_peers_unless(&mut self, is_gang: bool) {
        if self.entry.has_peers && !is_gang && self.claim(Room::DELETE) {
            self.draft.txn.delete(keys::peers(&self.entry.turn.uid));
            self.entry.has_peers = false;
        }
    }

    /// Returns `false` for lack of room.
    pub fn drop_task(&mut self, key: &Key) -> bool {
        let has_room = self.claim(Room::DELETE);
        if has_room {
            self.draft.txn.delete(key.clone());
            self.draft.dropped.insert(key.clone());
            self.entry.tasks.remove(key, self.fleet);
            self.owners.remove(key);
        }
        has_room
    }
}
