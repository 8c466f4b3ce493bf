//! Takes from a container's processes what root could do to the host.

use std::io;

use nix::sys::prctl;
use rustix::thread::{CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities};

/// Docker's set, without NET_RAW because the network is the host's, and without MKNOD because no cgroup
/// filters devices.
const KEPT: CapabilitySet = CapabilitySet::AUDIT_WRITE
    .union(CapabilitySet::CHOWN)
    .union(CapabilitySet::DAC_OVERRIDE)
    .union(CapabilitySet::FOWNER)
    .union(CapabilitySet::FSETID)
    .union(CapabilitySet::KILL)
    .union(CapabilitySet::NET_BIND_SERVICE)
    .union(CapabilitySet::SETFCAP)
    .union(CapabilitySet::SETGID)
    .union(CapabilitySet::SETPCAP)
    .union(CapabilitySet::SETUID)
    .union(CapabilitySet::SYS_CHROOT);

/// A program whose file asks for a capability outside the bounding set cannot start at all, and `ping` often asks
/// for these. Since no new privileges can be gained, such a program starts, but without them.
const BOUNDS: CapabilitySet = KEPT.union(CapabilitySet::NET_RAW).union(CapabilitySet::MKNOD);

pub fn drop_privileges() -> io::Result<()> {
    for capability in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        match (!BOUNDS.contains(capability)).then(|| remove_capability_from_bounding_set(capability)) {
            // The kernel has no more of them.
            Some(Err(rustix::io::Errno::INVAL)) => break,
            other => other.unwrap_or(Ok(()))?,
        }
    }
    set_capabilities(
        None,
        CapabilitySets { effective: KEPT, permitted: KEPT, inheritable: CapabilitySet::empty() },
    )?;
    prctl::set_no_new_privs()?;
    // The health checker, which is forked from this, must be out of the task's reach.
    Ok(prctl::set_dumpable(false)?)
}
