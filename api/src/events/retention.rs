//! The stored Events by age, and which of them have to go.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use store::{Key, Txn};
use timers::Timers;

pub const MAX_EVENTS: usize = 10_000;
const LIFETIME: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub struct Retention {
    /// By when each Event last happened.
    last_seen: Timers<Key, Timestamp>,
}

impl Retention {
    /// `None` for an Event that is gone.
    pub fn update(&mut self, key: Key, last_seen: Option<Timestamp>) {
        match last_seen {
            Some(time) => self.last_seen.set(key, time),
            None => self.last_seen.cancel(&key),
        }
    }

    /// One transaction's worth of the Events that have expired, or must give way to `incoming` new ones.
    pub fn surplus(&self, now: Timestamp, incoming: usize) -> Vec<Key> {
        let excess = (self.last_seen.len() + incoming).saturating_sub(MAX_EVENTS);
        let oldest_first = self.last_seen.iter().enumerate();
        let due = oldest_first
            .take_while(|(position, (time, _))| *position < excess || now.duration_since(*time) >= LIFETIME);
        due.take(Txn::MAX_WRITES).map(|(_, (_, key))| key.clone()).collect()
    }

    pub fn time_to_next_expiry(&self, now: Timestamp) -> Duration {
        let left = |time| (LIFETIME - now.duration_since(time)).try_into().unwrap_or_default();
        self.last_seen.next_time().map_or(Duration::MAX, left)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_go_when_they_expire_or_room_is_needed() {
        let at = |milliseconds| Timestamp::from_millisecond(milliseconds).unwrap();
        let mut retention = Retention::default();
        (0..MAX_EVENTS as i64).for_each(|n| retention.update(n.to_string().into(), Some(at(n))));
        retention.update("0".into(), Some(at(20_000)));

        assert!(retention.surplus(at(30_000), 0).is_empty());
        assert_eq!(retention.surplus(at(30_000), 2), ["1".into(), "2".into()]);
        assert_eq!(retention.time_to_next_expiry(at(3_600_000)), Duration::from_millis(1));
        assert_eq!(retention.surplus(at(3_600_001), 0), ["1".into()]);
    }
}
