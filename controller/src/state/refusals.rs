//! Finds the object that keeps a plan from landing, and leaves it out of the plans for a while.

use std::{collections::BTreeMap, time::Duration};

use store::Key;

use super::Uid;

/// How long a subject is left out before it gets another try.
const PAUSE: Duration = Duration::from_secs(30);

/// What some of a plan's writes are made for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Job(Uid),
    /// An Agent, a CronJob, a Quota or a lost Task.
    Object(Key),
}

pub struct Refusal {
    pub cause: String,
    /// Whether even the status that says so was refused.
    pub is_mute: bool,
    /// On the listening clock.
    at: Duration,
    /// Whether the pause is over. The refusal is kept for as long again, in case the next try fails too.
    is_on_trial: bool,
}

#[derive(Default)]
pub struct Refusals {
    by_subject: BTreeMap<Subject, Refusal>,
    /// How many of the next plans have one subject each, to tell which of a refused plan's was the cause.
    pub solo_plans: usize,
}

impl Refusals {
    /// `subjects` are those of a plan that can never land.
    pub fn note(&mut self, subjects: &[Subject], cause: String, now: Duration) {
        let [subject] = subjects else {
            self.solo_plans = subjects.len();
            return;
        };
        tracing::error!(?subject, "set aside, since its plan cannot land: {cause}");
        let is_mute = self.holding(subject).is_some();
        self.by_subject.insert(subject.clone(), Refusal { cause, is_mute, at: now, is_on_trial: false });
    }

    /// The refusal that keeps a subject out of the plans.
    pub fn holding(&self, subject: &Subject) -> Option<&Refusal> {
        self.by_subject.get(subject).filter(|refusal| !refusal.is_on_trial)
    }

    pub fn holds_object(&self, key: &Key) -> bool {
        self.holding(&Subject::Object(key.clone())).is_some()
    }

    pub fn subjects(&self) -> impl Iterator<Item = &Subject> {
        self.by_subject.keys()
    }

    /// Returns the subjects that are due another try.
    pub fn end_pauses(&mut self, now: Duration) -> Vec<Subject> {
        self.by_subject.retain(|_, refusal| !refusal.is_on_trial || now < refusal.at + 2 * PAUSE);
        let paused = self.by_subject.iter_mut().filter(|(_, refusal)| !refusal.is_on_trial);
        let due = paused.filter(|(_, refusal)| now >= refusal.at + PAUSE).map(|(subject, refusal)| {
            refusal.is_on_trial = true;
            subject.clone()
        });
        due.collect()
    }
}
