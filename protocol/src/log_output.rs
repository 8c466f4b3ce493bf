//! Carries a process's log to standard error, without ever waiting for whoever reads that.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    panic,
    sync::{Condvar, Mutex, MutexGuard, OnceLock, PoisonError},
    thread,
    time::Duration,
};

use serde_json::json;
use tracing_subscriber::fmt::{
    format,
    time::{FormatTime, SystemTime},
};

#[derive(Clone, Copy)]
pub enum LogStyle {
    Plain,
    Coloured,
    Json,
}

/// How much may wait for the reader. Lines past that are dropped, and counted.
const QUEUE_BYTES: usize = 1 << 20;
/// At an exit, how long the reader may take over one line.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

static OUTPUT: OnceLock<LogOutput> = OnceLock::new();

pub struct LogOutput {
    style: LogStyle,
    /// A file has no reader to wait for. It is written at once, so that even a kill loses nothing.
    is_file: bool,
    queue: Mutex<Queue>,
    filled: Condvar,
    written: Condvar,
}

#[derive(Default)]
struct Queue {
    /// The first stays until it has been written.
    lines: VecDeque<Vec<u8>>,
    bytes: usize,
    dropped: u64,
    /// How many of those the log has yet to mention.
    unmentioned: u64,
}

impl LogOutput {
    /// Only a process's first call has an effect.
    pub(crate) fn start(style: LogStyle) -> io::Result<&'static Self> {
        if let Some(output) = Self::get() {
            return Ok(output);
        }
        let is_file = File::from(io::stderr().as_fd().try_clone_to_owned()?).metadata()?.is_file();
        let output = OUTPUT.get_or_init(|| Self {
            style,
            is_file,
            queue: Mutex::default(),
            filled: Condvar::new(),
            written: Condvar::new(),
        });
        if !is_file {
            thread::Builder::new().name("log".into()).spawn(|| output.deliver())?;
            // A panic aborts the process, and the lines before it are the ones that explain it.
            let report = panic::take_hook();
            panic::set_hook(Box::new(move |panic| {
                if output.drain() {
                    report(panic);
                }
            }));
        }
        Ok(output)
    }

    /// `None` in a process that keeps no log.
    pub fn get() -> Option<&'static Self> {
        OUTPUT.get()
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn dropped_lines(&self) -> u64 {
        self.lock().dropped
    }

    /// Takes one line, with its line feed.
    pub fn add(&self, line: &[u8]) {
        let mut queue = self.lock();
        let is_taken = if self.is_file {
            if queue.unmentioned > 0 && write(&notice(self.style, queue.unmentioned)).is_ok() {
                queue.unmentioned = 0;
            }
            write(line).is_ok()
        } else if queue.bytes + line.len() <= QUEUE_BYTES {
            self.mention_drops(&mut queue);
            queue.push(line.into());
            self.filled.notify_one();
            true
        } else {
            false
        };
        if !is_taken {
            queue.count_drop();
        }
    }

    fn mention_drops(&self, queue: &mut Queue) {
        if queue.unmentioned > 0 {
            let count = std::mem::take(&mut queue.unmentioned);
            queue.push(notice(self.style, count));
        }
    }

    fn deliver(&self) {
        let mut queue = self.lock();
        loop {
            let Some(line) = queue.lines.front_mut().map(std::mem::take) else {
                queue = self.filled.wait(queue).unwrap_or_else(PoisonError::into_inner);
                continue;
            };
            drop(queue);
            let outcome = write(&line);
            queue = self.lock();
            queue.lines.pop_front();
            queue.bytes -= line.len();
            match outcome {
                // The reader has gone, so there is nobody to mention it to.
                Err(_) => queue.dropped += 1,
                Ok(()) if queue.lines.is_empty() => self.mention_drops(&mut queue),
                Ok(()) => {}
            }
            self.written.notify_all();
        }
    }

    /// Waits until every line is written, for as long as the reader keeps reading. Returns whether it did.
    pub fn drain(&self) -> bool {
        let mut queue = self.lock();
        while !queue.lines.is_empty() {
            let waited;
            (queue, waited) =
                self.written.wait_timeout(queue, EXIT_TIMEOUT).unwrap_or_else(PoisonError::into_inner);
            if waited.timed_out() {
                return false;
            }
        }
        true
    }
}

impl Queue {
    fn push(&mut self, line: Vec<u8>) {
        self.bytes += line.len();
        self.lines.push_back(line);
    }

    fn count_drop(&mut self) {
        self.dropped += 1;
        self.unmentioned += 1;
    }
}

/// The formatter hands over each event in one call.
impl Write for &LogOutput {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.add(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Waits for the reader, also if another process has made the descriptor non-blocking.
fn write(mut line: &[u8]) -> io::Result<()> {
    while !line.is_empty() {
        match io::stderr().write(line) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => line = &line[written..],
            Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                thread::sleep(RETRY_PAUSE);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Not an event, so that no log level hides it.
fn notice(style: LogStyle, dropped: u64) -> Vec<u8> {
    let mut time = String::new();
    SystemTime.format_time(&mut format::Writer::new(&mut time)).unwrap_or_default();
    let message = "lines of this log were dropped, because standard error did not take them";
    let line = match style {
        LogStyle::Json => {
            json!({"timestamp": time, "level": "WARN", "message": message, "dropped": dropped, "target": "muster"})
                .to_string()
        }
        LogStyle::Plain | LogStyle::Coloured => format!("{time}  WARN muster: {message} dropped={dropped}"),
    };
    (line + "\n").into()
}
