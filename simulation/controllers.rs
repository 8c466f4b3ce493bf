//! The invariants of leadership: a controller that has been replaced stores no plan, and its server grants no lease.

use bytes::Bytes;

/// What the sequence key has held, in order. It holds nothing at first, and after a restore.
pub struct Controllers(Vec<Option<Bytes>>);

impl Default for Controllers {
    fn default() -> Self {
        Self(vec![None])
    }
}

impl Controllers {
    /// The number of the controller whose plans can land.
    pub fn current(&self) -> usize {
        self.0.len() - 1
    }

    pub fn sequence_stored(&mut self, identity: Option<Bytes>) {
        if self.0[self.current()] != identity {
            let is_back = identity.is_some() && self.0.contains(&identity);
            assert!(!is_back, "replaced leader: its write has landed after another took over");
            self.0.push(identity);
        }
    }

    /// For a heartbeat that arrived while controller `first` was valid, at a server that has started `own`.
    pub fn check_renewal(&self, first: usize, own: &[Bytes]) {
        let has_led_since = self.0[first..].iter().flatten().any(|identity| own.contains(identity));
        assert!(has_led_since, "replaced leader: it renews leases for a heartbeat that came too late");
    }
}
