//! Notices a fault that real tasks meet and the agent's own trials do not.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use crds::Ending;

/// How many runs have to fail in a row. Fewer could be at fault themselves, and must not take the agent from
/// everyone else.
const RUNS: usize = 3;
/// One tenant can start any number of runs, so one namespace alone must not complete a streak.
const RUNS_PER_NAMESPACE: usize = RUNS - 1;
const FIRST_COOLDOWN: Duration = Duration::from_secs(30);
const LONGEST_COOLDOWN: Duration = Duration::from_secs(600);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Run {
    pub namespace: String,
    pub id: String,
}

#[derive(Default)]
pub struct Streak {
    /// The runs whose tasks the runtime has failed since one last ran.
    runs: BTreeSet<Run>,
    cooldowns: u32,
    /// Until when the runtime counts as broken, and the complaint that says so.
    cooling_down: Option<(Instant, String)>,
}

impl Streak {
    pub fn record(&mut self, run: &Run, ending: Ending, message: &str, now: Instant) {
        let in_namespace = self.runs.iter().filter(|other| other.namespace == run.namespace).count();
        let counts = in_namespace < RUNS_PER_NAMESPACE && self.complaint(now).is_none();
        match ending {
            Ending::RuntimeError if counts => drop(self.runs.insert(run.clone())),
            Ending::Completed | Ending::NonZeroExit => *self = Self::default(),
            _ => {}
        }
        if self.runs.len() >= RUNS {
            let cooldown = LONGEST_COOLDOWN.min(FIRST_COOLDOWN * 2u32.pow(self.cooldowns.min(8)));
            // The message is one tenant's, and every tenant can read the complaint.
            tracing::warn!("the last of the tasks that could not be set up: {message}");
            let complaint =
                format!("tasks of {RUNS} Jobs in a row could not be set up; the agent's log has more");
            *self = Self {
                runs: BTreeSet::new(),
                cooldowns: self.cooldowns + 1,
                cooling_down: Some((now + cooldown, complaint)),
            };
        }
    }

    pub fn complaint(&self, now: Instant) -> Option<String> {
        self.cooling_down.clone().filter(|(until, _)| now < *until).map(|(_, complaint)| complaint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_of_several_tenants_in_a_row_earn_a_growing_rest() {
        let (mut streak, start) = (Streak::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let mut fail = |runs: &str, now| {
            for run in runs.split(' ') {
                streak.record(
                    &Run { namespace: run[..1].into(), id: run.into() },
                    if run == "ok" { Ending::Completed } else { Ending::RuntimeError },
                    "",
                    at(now),
                );
            }
            (now..1000).find(|later| streak.complaint(at(*later)).is_none()).unwrap() - now
        };
        assert_eq!(fail("a a a a b ok c d ok", 0), 0);
        assert_eq!(fail("a b c", 0), 30);
        assert_eq!(fail("a b c", 30), 60);
        assert_eq!(fail("ok a b c", 90), 30);
        assert_eq!(fail("ok a1 a2 a3 a4 a5 a6", 120), 0);
        assert_eq!(fail("b", 120), 30);
    }
}
