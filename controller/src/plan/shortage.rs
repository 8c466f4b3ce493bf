//! For instances that found no room: says why, and has room made or kept for them.

use std::collections::BTreeMap;

use crds::{Link, Reason, Time};
use protocol::explanation::Outlook;
use records::keys;

use super::{draft::Room, status::Wait, visit::Visit};
use crate::{
    amounts::Amounts,
    explain,
    fit::Demand,
    quota,
    state::{Need, Promise, Run, StoredJob},
};

impl Visit<'_> {
    pub fn face_shortage(&mut self, job: &StoredJob, run: &mut Run, left: u32, wait: &mut Wait) {
        let (demand, together) = (Demand::new(job, self.entry, self.fleet), job.together());
        let headroom = quota::headroom(&demand, self.fleet, &Amounts::default());
        let within_quota = headroom.as_ref().map_or(left, |it| it.instances.min(left.into()) as u32);
        let (mut reasons, outlook, need) = match headroom.filter(|_| within_quota < together) {
            Some(headroom) => {
                let link = Link::new(Reason::QuotaExceeded, headroom.in_words(&demand, together));
                (link.into(), quota::outlook(&demand, self.fleet, together), Need::Quota)
            }
            None => {
                let found = match job.object.spec.gang {
                    true => explain::no_room_for_gang(&demand, self.fleet, together),
                    false => explain::no_room(&demand, self.fleet),
                };
                wait.vetoes = found.vetoes;
                (found.reasons, found.outlook, Need::Room)
            }
        };

        if outlook == Outlook::Never {
            run.waiting_since = None;
            self.keep_room(None);
            self.agenda.wait_for(&self.entry.turn, Need::OtherAgents);
        } else {
            self.note_waiting(run);
            if !self.preempt(job, &demand, left) {
                let promise = self.claim_if_overtaken(job, &demand, run);
                self.keep_room(promise);
            }
            self.agenda.wait_for(&self.entry.turn, need);
        }
        if let Some((promise, first)) = self.entry.promise().zip(reasons.0.first_mut()) {
            *first = Link::new(first.reason, format!("{}; {}", first.message, explain::promised(promise)));
        }
        wait.cause = Some(reasons);
    }

    /// It keeps the number, and so the rank, of the one that the Job has.
    pub fn promise(
        &self,
        job: &StoredJob,
        demand: &Demand,
        agents: BTreeMap<String, u32>,
        chosen_at: Option<Time>,
    ) -> Promise {
        Promise {
            namespace: job.namespace().into(),
            job: job.object.metadata.name.clone(),
            priority: job.object.spec.priority,
            number: self.entry.promise().map_or(self.fleet.promises_made + 1, |promise| promise.number),
            each: demand.wanted.clone(),
            ports: demand.fixed_ports().collect(),
            agents,
            chosen_at,
        }
    }

    /// Replaces the Job's promise. Returns `false` for lack of room.
    pub fn keep_room(&mut self, promise: Option<Promise>) -> bool {
        if self.entry.promise() == promise.as_ref() {
            return true;
        }
        let (key, value) = (keys::promise(&self.entry.turn.uid), promise.as_ref().map(records::encode));
        if !self.claim(Room::put(value.as_ref().map_or(0, |value| value.len()))) {
            return false;
        }
        match value {
            Some(value) => self.draft.txn.put(key, value),
            None => self.draft.txn.delete(key),
        };
        // A gang may be able to start from the seating that was found.
        if promise.as_ref().is_some_and(|promise| promise.instances() > 1) {
            self.agenda.touch(&self.entry.turn);
        }
        self.entry.set_promise(promise, self.fleet);
        true
    }
}
