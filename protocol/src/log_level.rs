//! A process's log filter, which can be changed while it runs.

use std::{fmt, io, str::FromStr, sync::Mutex};

use serde::{Deserialize, Serialize};
use tracing_subscriber::{
    Layer, Registry,
    filter::{LevelFilter, Targets},
    layer::SubscriberExt,
    reload,
    util::SubscriberInitExt,
};

use crate::{LogOutput, LogStyle};

const PARTS: [&str; 5] = ["agent", "api", "audit", "controller", "store"];

static ACTIVE: Mutex<Option<(LogLevel, reload::Handle<Targets, Registry>)>> = Mutex::new(None);

/// A level for all of Muster, with exceptions for its parts: `info,controller=debug`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct LogLevel {
    text: String,
    targets: Targets,
}

#[derive(Debug, thiserror::Error)]
pub enum LogLevelError {
    #[error("{0:?} is not a level; use off, error, warn, info, debug or trace")]
    Level(String),
    #[error("{0:?} is not a part of Muster; use one of: {parts}", parts = PARTS.join(", "))]
    Part(String),
}

impl LogLevel {
    /// Starts logging to standard error. Only a process's first call has an effect.
    pub fn install(self, style: LogStyle) -> io::Result<()> {
        let writer = LogOutput::start(style)?;
        let (filter, handle) = reload::Layer::new(self.targets.clone());
        let output = tracing_subscriber::fmt::layer().with_writer(move || writer).log_internal_errors(false);
        let output = match style {
            LogStyle::Json => output.json().flatten_event(true).boxed(),
            _ => output.with_ansi(matches!(style, LogStyle::Coloured)).boxed(),
        };
        if Registry::default().with(filter).with(output).try_init().is_ok()
            && let Ok(mut active) = ACTIVE.lock()
        {
            *active = Some((self, handle));
        }
        Ok(())
    }

    /// Switches to `wanted`, if given, and returns the level in force.
    pub fn exchange(wanted: Option<Self>) -> Option<Self> {
        let mut active = ACTIVE.lock().ok()?;
        let (level, handle) = active.as_mut()?;
        if let Some(wanted) = wanted {
            handle.reload(wanted.targets.clone()).ok()?;
            *level = wanted;
        }
        Some(level.clone())
    }
}

impl FromStr for LogLevel {
    type Err = LogLevelError;

    fn from_str(text: &str) -> Result<Self, LogLevelError> {
        let level = |name: &str| match name.parse::<LevelFilter>() {
            Ok(level) if !name.is_empty() => Ok(level),
            _ => Err(LogLevelError::Level(name.into())),
        };
        let mut targets = Targets::new();
        let mut overall = LevelFilter::INFO;
        for directive in text.split(',') {
            match directive.split_once('=') {
                None => overall = level(directive)?,
                Some((part, name)) if PARTS.contains(&part) => {
                    targets = targets.with_target(format!("muster_{part}"), level(name)?);
                }
                Some((part, _)) => return Err(LogLevelError::Part(part.into())),
            }
        }
        // Libraries stay quiet: at debug, some of them print whole messages, credentials and all.
        let targets = targets.with_target("muster", overall).with_default(overall.min(LevelFilter::WARN));
        Ok(Self { text: text.into(), targets })
    }
}

impl TryFrom<String> for LogLevel {
    type Error = LogLevelError;

    fn try_from(text: String) -> Result<Self, LogLevelError> {
        text.parse()
    }
}

impl From<LogLevel> for String {
    fn from(level: LogLevel) -> Self {
        level.text
    }
}

impl fmt::Display for LogLevel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
