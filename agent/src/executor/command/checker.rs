//! The process that runs a task's health checks, with the task's own rights and limits.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, PipeWriter, Read, Write},
    net::{SocketAddr, TcpStream},
    process, thread,
    time::{Duration, Instant},
};

use nix::{
    sys::{prctl, signal::Signal::SIGKILL},
    unistd::{self, Pid},
};

use super::exec;
use crate::{
    contract::{
        failure::{Doing, Failure},
        launch_spec::{Check, Command, Probe},
    },
    executor::{
        process::{
            exit::{self, Exit},
            setup_failure::give_up,
            tree::CHECKER_NAME,
        },
        sys,
    },
    linux::errno::brief,
};

/// Until its first pass a task is checked this often, so that a rollout need not wait for the interval.
const EAGER_INTERVAL: Duration = Duration::from_millis(200);
const REAP_INTERVAL: Duration = Duration::from_millis(5);

pub fn prepare() -> Result<(), Failure> {
    prctl::set_name(CHECKER_NAME).doing("name the health checker")?;
    // The checker never calls exec, and so keeps the executor's memory, which the task must not be able to read.
    prctl::set_dumpable(false).doing("hide the health checker")
}

pub fn run(check: &Check, env: &BTreeMap<String, String>, mut results: PipeWriter) -> ! {
    let started = Instant::now();
    let mut has_passed = false;
    loop {
        let began = Instant::now();
        let complaint = match &check.probe {
            Probe::Tcp(address) => (TcpStream::connect_timeout(address, check.interval).err())
                .map(|error| format!("connecting to {address}: {}", brief(&error))),
            Probe::Http(address, path) => match get(*address, path, check.interval) {
                Ok(200..400) => None,
                Ok(status) => Some(format!("GET http://{address}{path} was answered with {status}")),
                Err(error) => Some(format!("GET http://{address}{path}: {}", brief(&error))),
            },
            Probe::Command(command) => {
                try_command(command, env, check.interval).unwrap_or_else(|it| Some(it.message))
            }
        };
        has_passed |= complaint.is_none();
        let line: String =
            complaint.unwrap_or_default().chars().filter(|c| *c != '\n').take(400).chain(['\n']).collect();
        if results.write_all(line.as_bytes()).is_err() {
            process::exit(0);
        }
        let is_starting = !has_passed && started.elapsed() < check.start_period;
        let interval = if is_starting { check.interval.min(EAGER_INTERVAL) } else { check.interval };
        thread::sleep(interval.saturating_sub(began.elapsed()));
    }
}

/// Returns the status. An HTTP library would bring threads and a resolver into the task's container.
fn get(address: SocketAddr, path: &str, timeout: Duration) -> io::Result<u16> {
    let mut stream = TcpStream::connect_timeout(&address, timeout)?;
    stream.set_read_timeout(Some(timeout))?;
    stream.write_all(
        format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n").as_bytes(),
    )?;
    let mut start = *b"HTTP/1.1 200";
    stream.read_exact(&mut start).map_err(|_| io::Error::other("no answer"))?;
    // Hanging up on a server that is still writing would fill its log with errors.
    drop(io::copy(&mut stream.take(16 * 1024), &mut io::sink()));
    let status = str::from_utf8(&start[9..]).ok().filter(|_| start.starts_with(b"HTTP/"));
    status.and_then(|status| status.parse().ok()).ok_or_else(|| io::Error::other("the answer is not HTTP"))
}

fn try_command(
    command: &Command,
    env: &BTreeMap<String, String>,
    timeout: Duration,
) -> Result<Option<String>, Failure> {
    let (mut failure, failure_end) = io::pipe().doing("make a pipe")?;
    let Some(child) = sys::fork().doing("start a process")? else {
        give_up(&failure_end, silence().doing("discard the output").and_then(|()| exec::exec(command, env)))
    };
    drop(failure_end);
    let mut complaint = Vec::new();
    drop(failure.read_to_end(&mut complaint));
    let deadline = Instant::now() + timeout;
    let name = &command.name;
    let outcome = loop {
        match exit::reap(child).doing("wait for the check")? {
            Some(Exit::Code(0)) => break None,
            Some(exit) => break Some(format!("{name:?} {exit}")),
            None if Instant::now() >= deadline => {
                break Some(format!("{name:?} took longer than the interval"));
            }
            None => thread::sleep(REAP_INTERVAL),
        }
    };
    let _ = nix::sys::signal::killpg(child, SIGKILL);
    serde_json::from_slice(&complaint).map_or(Ok(outcome), Err)
}

fn silence() -> io::Result<()> {
    let nowhere = File::options().write(true).open("/dev/null")?;
    unistd::dup2_stdout(&nowhere)?;
    unistd::dup2_stderr(&nowhere)?;
    Ok(unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0))?)
}
