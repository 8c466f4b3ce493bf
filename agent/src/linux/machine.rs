//! Facts about the machine that the agent runs on.

use std::{
    collections::BTreeMap,
    env::consts,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, ToSocketAddrs, UdpSocket},
    path::Path,
};

use crds::{CPU, DISK, MEMORY, Resources};
use nix::{sys::sysinfo::sysinfo, unistd};
use uuid::Uuid;

use super::disk;

/// In lower case, as names and certificates want it.
pub fn host_name() -> io::Result<String> {
    Ok(unistd::gethostname()?.to_string_lossy().to_lowercase())
}

pub fn boot_id() -> io::Result<Uuid> {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().parse().map_err(io::Error::other)
}

/// The machine's cores, its memory, and the size of the file system that holds the data directory.
pub fn offer(data_dir: &Path) -> io::Result<Resources> {
    let round_down = |bytes: u64, unit: u64| bytes / unit * unit;
    let disk = disk::size(data_dir)?;
    let amounts = [
        (CPU, std::thread::available_parallelism()?.get() as u64 * 1000),
        (MEMORY, round_down(sysinfo()?.ram_total(), 1 << 20)),
        (DISK, round_down(disk, if disk > 10 << 30 { 1 << 30 } else { 1 << 20 })),
    ];
    Ok(amounts.into_iter().collect())
}

/// As Kubernetes and image indexes name it.
pub fn architecture() -> &'static str {
    match consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

pub fn labels() -> BTreeMap<String, String> {
    [("os".into(), consts::OS.into()), ("arch".into(), architecture().into())].into()
}

/// The address from which this machine reaches a server. Connecting a UDP socket sends nothing.
pub fn address_towards(server: &str) -> Option<IpAddr> {
    server.to_socket_addrs().ok()?.find_map(|server| {
        let anywhere: IpAddr =
            if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let socket = UdpSocket::bind((anywhere, 0)).ok()?;
        socket.connect(server).and_then(|()| socket.local_addr()).ok().map(|local| local.ip())
    })
}

/// The address, if it is one of this machine's own, and otherwise the loopback address.
pub fn local_ip(address: &str) -> IpAddr {
    UdpSocket::bind((address, 0))
        .and_then(|socket| socket.local_addr())
        .map_or(Ipv4Addr::LOCALHOST.into(), |it| it.ip())
}
