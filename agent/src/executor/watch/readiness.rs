//! What a run of health checks amounts to.

use std::time::Duration;

use crate::contract::launch_spec::Check;

#[derive(Default)]
pub struct Readiness {
    has_passed: bool,
    failures: u32,
}

impl Readiness {
    /// Takes in one result, `age` after the task's start. Returns whether the task has failed.
    pub fn record(&mut self, check: &Check, passed: bool, age: Duration) -> bool {
        self.has_passed |= passed;
        let counts = !passed && (self.has_passed || age >= check.start_period);
        self.failures = if counts { self.failures + 1 } else { 0 };
        self.failures >= check.failures
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contract::launch_spec::Probe;

    /// The second at which the task fails, with one result a second.
    fn fails_at(results: &str) -> Option<usize> {
        let probe = Probe::Tcp(([127, 0, 0, 1], 1).into());
        let check = Check {
            probe,
            interval: Duration::from_secs(1),
            failures: 2,
            start_period: Duration::from_secs(4),
        };
        let mut readiness = Readiness::default();
        let mut results = results.chars().zip(0..);
        results
            .position(|(result, second)| readiness.record(&check, result == '+', Duration::from_secs(second)))
    }

    #[test]
    fn only_failures_in_a_row_count_and_not_while_starting() {
        assert_eq!(fails_at("-------"), Some(5));
        assert_eq!(fails_at("+--"), Some(2));
        assert_eq!(fails_at("---+-+-+-"), None);
    }
}
