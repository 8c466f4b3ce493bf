//! Remembers, across tasks and their retries, how long registries have asked to be left alone.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
    time::{Duration, Instant, SystemTime},
};

use reqwest::{
    StatusCode,
    header::{DATE, HeaderMap, RETRY_AFTER},
};

/// So that one wrong header does not shut a repository until the agent restarts.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

/// By repository and credentials, since one user's rate limit says nothing about another's.
#[derive(Default)]
pub struct Throttles(Mutex<HashMap<String, (StatusCode, Instant)>>);

impl Throttles {
    /// Returns whether the answer asks for a wait.
    pub fn note(&self, requester: &str, status: StatusCode, headers: &HeaderMap) -> bool {
        let is_busy = matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        let Some(wait) = retry_after(headers, SystemTime::now()).filter(|_| is_busy) else { return false };
        let now = Instant::now();
        let mut throttles = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        throttles.retain(|_, (_, until)| *until > now);
        throttles.insert(requester.into(), (status, now + wait));
        true
    }

    /// What the registry answered, and what is left of the wait.
    pub fn remaining(&self, requester: &str) -> Option<(StatusCode, Duration)> {
        let (status, until) = *self.0.lock().unwrap_or_else(PoisonError::into_inner).get(requester)?;
        Some((status, until.checked_duration_since(Instant::now())?))
    }
}

/// The header has seconds or a date. A date is read against the registry's own clock, if it tells that.
fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let date = |text: &str| httpdate::parse_http_date(text).ok();
    let now = headers.get(DATE).and_then(|value| date(value.to_str().ok()?)).unwrap_or(now);
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => date(text)?.duration_since(now).unwrap_or_default(),
    };
    Some(wait.min(LONGEST_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_seconds_or_a_date_and_has_a_limit() {
        let seconds = |headers: &[(_, &str)]| {
            let headers = headers.iter().cloned().map(|(name, text)| (name, text.parse().unwrap())).collect();
            retry_after(&headers, SystemTime::UNIX_EPOCH).map(|wait| wait.as_secs())
        };
        let [sooner, later] = ["Thu, 01 Jan 1970 00:00:20 GMT", "Thu, 01 Jan 1970 00:01:00 GMT"];
        assert_eq!(seconds(&[(RETRY_AFTER, "7")]), Some(7));
        assert_eq!(seconds(&[(RETRY_AFTER, later)]), Some(60));
        assert_eq!(seconds(&[(RETRY_AFTER, later), (DATE, sooner)]), Some(40));
        assert_eq!(seconds(&[(RETRY_AFTER, sooner), (DATE, later)]), Some(0));
        assert_eq!(seconds(&[(RETRY_AFTER, "18446744073709551615")]), Some(3600));
        assert_eq!(seconds(&[(RETRY_AFTER, "soon")]), None);
    }
}
