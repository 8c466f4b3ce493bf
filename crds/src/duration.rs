//! Durations: `30s`, `5m`, `1h30m`.

use std::{borrow::Cow, fmt, str::FromStr, time};

use jiff::SignedDuration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const MAX_HOURS: i64 = 876_000;

/// A length of time. It keeps the spelling it was given, and compares by value.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration {
    length: time::Duration,
    text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DurationError {
    #[error("{0} has no unit; write {0}s, {0}m or {0}h")]
    NoUnit(String),
    #[error("{0:?} is not a duration; write it in h, m, s and ms, such as 30s, 5m or 1h30m (a day is 24h)")]
    Malformed(String),
    #[error("{0:?} is out of range; write a duration from 0s to {MAX_HOURS}h")]
    OutOfRange(String),
}

impl Duration {
    pub fn get(&self) -> time::Duration {
        self.length
    }
}

impl FromStr for Duration {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, DurationError> {
        let shown = || text.chars().take(40).collect::<String>();
        if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.') {
            return Err(DurationError::NoUnit(shown()));
        }
        // jiff also reads `1:30:00` and ISO 8601, which Kubernetes tools do not.
        let ours = |byte: u8| byte.is_ascii_digit() || b".-hms".contains(&byte);
        let parsed = text.parse::<SignedDuration>().ok().filter(|_| text.bytes().all(ours));
        let parsed = parsed.ok_or_else(|| DurationError::Malformed(shown()))?;
        if parsed.is_negative() || parsed > SignedDuration::from_hours(MAX_HOURS) {
            return Err(DurationError::OutOfRange(shown()));
        }
        Ok(Self { length: parsed.unsigned_abs(), text: text.into() })
    }
}

impl From<time::Duration> for Duration {
    /// Rounds down to milliseconds.
    fn from(length: time::Duration) -> Self {
        let seconds = length.as_secs();
        let millis = length.subsec_millis();
        let parts =
            [(seconds / 3600, "h"), (seconds / 60 % 60, "m"), (seconds % 60, "s"), (millis.into(), "ms")];
        let text: String =
            parts.iter().filter(|(n, _)| *n > 0).map(|(n, unit)| format!("{n}{unit}")).collect();
        let text = if text.is_empty() { "0s".into() } else { text };
        Self { length: time::Duration::new(seconds, millis * 1_000_000), text }
    }
}

impl TryFrom<String> for Duration {
    type Error = DurationError;

    fn try_from(text: String) -> Result<Self, DurationError> {
        text.parse()
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.text
    }
}

impl PartialEq for Duration {
    fn eq(&self, other: &Self) -> bool {
        self.length == other.length
    }
}

impl Eq for Duration {}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": "duration"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_writes() {
        for (text, millis) in [("0s", 0), ("250ms", 250), ("5m", 300_000), ("1h30m", 5_400_000)] {
            let length = time::Duration::from_millis(millis);
            assert_eq!(text.parse::<Duration>().unwrap().get(), length);
            assert_eq!(Duration::from(length).to_string(), text);
        }
        assert_eq!("1.5h".parse::<Duration>(), "90m".parse());
    }

    #[test]
    fn names_the_fix() {
        for (text, wanted) in
            [("30", "write 30s"), ("2d", "a day is 24h"), ("PT1H", "not a duration"), ("-1s", "out of range")]
        {
            let message = text.parse::<Duration>().unwrap_err().to_string();
            assert!(message.contains(wanted), "{text}: {message}");
        }
    }
}
