//! The agent's side of one executor: starting it, passing orders on, and finding out how it ended.

use std::{
    convert::Infallible,
    fs::{self, DirBuilder, File},
    io::{self, Seek, Write},
    os::unix::fs::DirBuilderExt,
    time::Duration,
};

use crds::{Ending, Time};
use nix::{errno::Errno, sys::stat::Mode, unistd::mkfifo};
use protocol::link::End;
use rustix::fs::{MemfdFlags, memfd_create};
use tokio::{io::Interest, net::unix::pipe, sync::watch, time::sleep};
use uuid::Uuid;

use crate::{
    executor::tree,
    journal::{self, Journal},
    launch::{Launch, Place},
    nursery::Nursery,
    task_dir::{Order, RENEWAL, TaskDir},
};

/// A task that is over by then is never reported as running, which saves a write.
const FIRST_LOOK: Duration = Duration::from_millis(60);
const READINESS_INTERVAL: Duration = Duration::from_millis(200);

pub struct Executor {
    pub dir: TaskDir,
    /// `None` if it is done with the task already.
    control: Option<pipe::Sender>,
}

impl Executor {
    pub fn start(nursery: &Nursery, dir: TaskDir, launch: &Launch) -> io::Result<Self> {
        // Creating the directory fails if it exists, so no attempt is started twice.
        DirBuilder::new().mode(0o711).create(&dir.0)?;
        if let Place::Container(container) = &launch.place {
            fs::write(dir.layers(), container.layers.join("\n"))?;
        }
        let mut instructions = File::from(memfd_create("launch", MemfdFlags::CLOEXEC)?);
        instructions.write_all(&serde_json::to_vec(launch)?)?;
        instructions.rewind()?;
        mkfifo(&dir.control(), Mode::S_IRUSR | Mode::S_IWUSR)?;
        // Opened for writing too, so that the executor sees no end of file when the agent goes.
        let orders = File::options().read(true).write(true).open(dir.control())?;
        let control = open_control(&dir)?;
        nursery.request(&dir, &orders, &instructions, launch.is_plain())?;
        Ok(Self { dir, control })
    }

    /// `None` if an earlier agent process was stopped before anything could run.
    pub fn adopt(dir: TaskDir) -> io::Result<Option<Self>> {
        let control = open_control(&dir)?;
        Ok((control.is_some() || Journal::read(&dir)?.claim.is_some()).then_some(Self { dir, control }))
    }

    /// The layers that its container is made of, while it runs.
    pub fn layers(&self) -> Vec<String> {
        let list = self.control.as_ref().and_then(|_| fs::read_to_string(self.dir.layers()).ok());
        list.unwrap_or_default().lines().map(Into::into).collect()
    }

    /// Passes orders on until the executor has let go of the task, or has died. A pipe's writing end signals
    /// an error once its last reader is gone.
    pub async fn relay_until_exit(&self, mut orders: watch::Receiver<Option<Order>>) {
        let Some(control) = &self.control else { return };
        loop {
            let order = *orders.borrow_and_update();
            if let Some(order) = order
                && control.writable().await.is_ok()
            {
                drop(control.try_write(&[order as u8]));
            }
            tokio::select! {
                Ok(_) = control.ready(Interest::ERROR) => return,
                Ok(()) = orders.changed() => {}
                // The runtime is shutting down, which says nothing about the executor.
                else => std::future::pending().await,
            }
        }
    }

    /// Passes each new end of the lease on.
    pub async fn relay_renewals(&self, mut fence_at: watch::Receiver<Option<Duration>>) -> Infallible {
        while let Some(control) = &self.control {
            let until = *fence_at.borrow_and_update();
            if let Some(until) = until
                && control.writable().await.is_ok()
            {
                drop(control.try_write(&[&[RENEWAL][..], &(until.as_nanos() as u64).to_le_bytes()].concat()));
            }
            if fence_at.changed().await.is_err() {
                break;
            }
        }
        std::future::pending().await
    }

    /// Tells when the task started and why it is not ready, if it is not, once it runs and whenever that changes.
    pub async fn follow<F: Future>(&self, tell: impl Fn(Time, Option<String>) -> F) -> Infallible {
        let mut pause = FIRST_LOOK;
        let start = loop {
            sleep(pause).await;
            match Journal::read(&self.dir) {
                Ok(Journal { start: Some(start), .. }) => break start,
                _ => pause = (pause * 2).min(Duration::from_secs(1)),
            }
        };
        let mut told = None;
        loop {
            // Before the first check there is no file, and while one is being written it is empty.
            let last_check =
                || fs::read_to_string(self.dir.last_check()).ok().filter(|line| line.ends_with('\n'));
            let unready = match start.is_checked.then(last_check) {
                None => None,
                Some(Some(line)) => {
                    Some(line.trim_end().to_owned()).filter(|complaint| !complaint.is_empty())
                }
                Some(None) => told.clone().unwrap_or(Some(String::new())),
            };
            if told.as_ref() != Some(&unready) {
                tell(start.at, told.insert(unready).clone()).await;
            }
            if start.is_checked { sleep(READINESS_INTERVAL).await } else { std::future::pending().await }
        }
    }

    /// When the task started, and how it ended. This blocks until none of its processes is left.
    pub fn conclude(self, boot_id: Uuid) -> (Option<Time>, End) {
        let Journal { claim, start, end } = Journal::read(&self.dir).unwrap_or_default();
        let end = end.unwrap_or_else(|| match claim {
            Some(claim) => {
                if claim.boot_id == boot_id {
                    tree::kill_orphans(&claim);
                }
                journal::ended(Ending::ExecutorCrashed, "the task's executor died".into())
            }
            None => journal::ended(Ending::RuntimeError, "the task's executor did not start".into()),
        });
        (start.map(|start| start.at), end)
    }
}

fn open_control(dir: &TaskDir) -> io::Result<Option<pipe::Sender>> {
    match pipe::OpenOptions::new().open_sender(dir.control()) {
        Err(error)
            if matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::ENXIO | Errno::ENOENT)) =>
        {
            Ok(None)
        }
        other => other.map(Some),
    }
}
