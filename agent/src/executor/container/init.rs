//! What a container's first process does once the command has started. When it exits, the kernel kills the rest.

use std::{
    io::{PipeWriter, Write},
    process,
};

use nix::{
    sys::signal::{SigSet, Signal},
    unistd::Pid,
};

use crate::{
    executor::process::{exit, tree},
    linux::cgroup::Cgroup,
};

/// These have to be blocked before the command starts.
pub fn signals() -> SigSet {
    [Signal::SIGCHLD, Signal::SIGTERM].into_iter().collect()
}

/// Passes SIGTERM on as `stop`, reaps orphans, and tells how the command ended. After a stop it stays until
/// the others have exited too, or until the executor kills it at the end of the grace period.
pub fn run(main: Pid, stop: Signal, mut exit: PipeWriter) -> ! {
    let mut is_stopping = false;
    let how_it_exited = loop {
        if signals().wait() == Ok(Signal::SIGTERM) {
            is_stopping = true;
            exit::signal(main, stop);
        }
        if let Ok(Some(how_it_exited)) = exit::reap(main) {
            break how_it_exited;
        }
    };
    drop(serde_json::to_vec(&how_it_exited).map(|told| exit.write_all(&told)));
    if is_stopping {
        drop(tree::signal_other_groups(&Cgroup::default(), main, stop));
        while exit::reap_all() && signals().wait().is_ok() {}
    }
    process::exit(0)
}
