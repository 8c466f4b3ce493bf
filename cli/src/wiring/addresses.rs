//! The addresses and names by which a server is reached.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
};

pub struct Addresses {
    /// How this machine reaches the server.
    pub local: SocketAddr,
    /// How others do.
    host: String,
    is_advertised: bool,
}

impl Addresses {
    pub fn new(bound: SocketAddr, advertised: Option<String>) -> io::Result<Self> {
        let (local, host) = match bound.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => (Ipv4Addr::LOCALHOST.into(), agent::host_name()?),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => (Ipv6Addr::LOCALHOST.into(), agent::host_name()?),
            ip => (ip, ip.to_string()),
        };
        Ok(Self {
            local: SocketAddr::new(local, bound.port()),
            is_advertised: advertised.is_some(),
            host: advertised.unwrap_or(host),
        })
    }

    pub fn names(&self) -> Vec<String> {
        vec![self.host.clone(), self.local.ip().to_string(), "localhost".into()]
    }

    /// The host name need not resolve on the machine itself.
    pub fn for_kubeconfig(&self) -> String {
        if self.is_advertised { self.for_others() } else { self.local.to_string() }
    }

    pub fn for_others(&self) -> String {
        let port = self.local.port();
        self.host
            .parse()
            .map_or_else(|_| format!("{}:{port}", self.host), |ip| SocketAddr::new(ip, port).to_string())
    }
}
