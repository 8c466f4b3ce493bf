//! Makes one machine match its assignments.
//!
//! The agent opens no port and keeps nothing in memory that it could not rebuild: each task has an
//! executor that outlives the agent, and a directory that says what has happened.

mod attempt;
mod binary;
mod cgroup;
mod config;
mod connection;
mod data_dir;
mod disk;
pub mod executor;
mod failure;
mod fence;
mod health;
mod host;
mod images;
mod journal;
mod launch;
mod log_budget;
mod logs;
mod machine;
mod nursery;
mod open_files;
mod parcel;
pub mod reconcile;
mod servers;
mod supervise;
mod task_dir;
mod worker;

use std::{convert::Infallible, io, path::PathBuf};

use crds::Quantity;
use protocol::link::{self, Health, Hello};

pub use crate::{
    config::Config,
    images::Registries,
    launch::{Devices, HostPath},
    machine::host_name,
    servers::Join,
    task_dir::Order,
};
use crate::{data_dir::DataDir, host::Host, images::Images, servers::Servers, worker::Worker};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} is in use by another agent; stop that one, or choose another --data-dir", .0.display())]
    InUse(PathBuf),
    #[error("{} has format {found}, and this release reads format {}; run a newer muster", .path.display(), data_dir::FORMAT)]
    NewerFormat { path: PathBuf, found: u32 },
    #[error("cannot use {}: {cause}", .path.display())]
    DataDir { path: PathBuf, cause: io::Error },
    #[error("{} is damaged: {cause}; put a copy back, or delete it to join as a new agent, whose earlier tasks are Lost", .path.display())]
    DamagedIdentity { path: PathBuf, cause: serde_json::Error },
    #[error("cannot examine this machine: {0}")]
    Machine(io::Error),
    #[error("cannot use {}, which should be the file `join` from the server's data directory: {cause}", .path.display())]
    JoinFile { path: PathBuf, cause: connection::Broken },
    #[error("--allow-user names {0}, and this machine has no such user")]
    NoUser(String),
    #[error("the server refused this agent: {0}")]
    Refused(String),
}

/// Runs until the server refuses the agent for good. Dropping this leaves the tasks running.
pub async fn run(config: Config) -> Result<Infallible, Error> {
    // A wrong path should leave no data directory behind.
    config.join.read()?;
    loop {
        until_wiped(&config).await?;
        tracing::warn!("{} has been wiped; starting afresh", config.data_dir.display());
    }
}

async fn until_wiped(config: &Config) -> Result<(), Error> {
    let failed = |cause| Error::DataDir { path: config.data_dir.clone(), cause };
    let data_dir = DataDir::open(&config.data_dir)?;
    let disk_bytes = disk::size(data_dir.path()).map_err(failed)?;
    let images = Images::open(data_dir.path().join("images"), config.registries.clone()).map_err(failed)?;
    let setting = config.setting(&data_dir, &images)?;
    let host = Host::new(data_dir, setting, images);
    let hello = hello(config, &host)?;
    let token = link::agent_token(&hello.name, &hello.secret);
    let servers = Servers::new(config.join.clone(), host.data_dir.path(), token)?;
    if !hello.unenforced_limits.is_empty() {
        let limits = hello.unenforced_limits.join(", ");
        tracing::info!(
            "not enforcing limits on {limits}; that takes root, and on cgroups v2 a cgroup of the agent's own"
        );
    }
    for path in host.setting.policy.setuid_risks() {
        tracing::warn!(
            "a container's root can leave a setuid program in {0}, by which a process becomes root; \
             give --no-new-privileges, --runtimes container, or --allow-host-path {0}:ro",
            path.display()
        );
    }
    let worker =
        Worker::recover(host.clone(), config.log_budget.unwrap_or(disk_bytes / 10)).map_err(failed)?;
    host.doctor.examine(&host).await;
    tokio::select! {
        Err(error) = connection::keep_connected(servers, &hello, worker) => Err(error),
        never = host.images.keep_within(config.image_budget.unwrap_or(disk_bytes / 4)) => match never {},
        () = host.doctor.attend(&host) => Ok(()),
    }
}

fn hello(config: &Config, host: &Host) -> Result<Hello, Error> {
    let mut offer = machine::offer(host.data_dir.path()).map_err(Error::Machine)?;
    offer.0.extend(config.offer.0.clone());
    offer.0.extend(
        config.devices.iter().map(|(name, ids)| (name.clone(), Quantity::from_count(ids.len() as u64))),
    );
    Ok(Hello {
        name: config.name.clone(),
        secret: host.data_dir.secret.clone(),
        boot_id: host.setting.boot_id,
        seen_version: 0,
        labels: machine::labels().into_iter().chain(config.labels.clone()).collect(),
        offer,
        address: host.setting.address.clone(),
        devices: config
            .devices
            .iter()
            .map(|(name, ids)| (name.clone(), ids.keys().cloned().collect()))
            .collect(),
        unenforced_limits: host.setting.cgroup.unenforced_limits(),
        health: Health::default(),
        abilities: host.setting.policy.abilities(),
    })
}
