//! Gives a task the same settings however its agent was started. Executors keep the agent's priority.
//!
//! An agent can lack the right to undo a setting, and the task then runs with it. Three pass on by intent: the
//! cpus and memory nodes that the agent is bound to, which make its offer, and a raised limit on locked memory.

use nix::{
    sys::{
        prctl,
        resource::{RLIM_INFINITY as NONE, Resource, getrlimit, rlim_t, setrlimit},
        stat::{Mode, umask},
    },
    unistd::Uid,
};
use rustix::{
    process::setpriority_process,
    thread::{self, CapabilitiesSecureBits, CapabilitySet, CapabilitySets},
};

use crate::executor::sys;

const TIMER_SLACK_NANOS: u64 = 50_000;
const LEAST_LOCKED_BYTES: rlim_t = 8 << 20;

/// Soft and hard limits. They are the kernel's defaults, but for the last three.
const LIMITS: [(Resource, rlim_t, rlim_t); 15] = [
    (Resource::RLIMIT_AS, NONE, NONE),
    (Resource::RLIMIT_CORE, 0, NONE),
    (Resource::RLIMIT_CPU, NONE, NONE),
    (Resource::RLIMIT_DATA, NONE, NONE),
    (Resource::RLIMIT_FSIZE, NONE, NONE),
    (Resource::RLIMIT_LOCKS, NONE, NONE),
    (Resource::RLIMIT_MSGQUEUE, 819_200, 819_200),
    (Resource::RLIMIT_NICE, 0, 0),
    (Resource::RLIMIT_RSS, NONE, NONE),
    (Resource::RLIMIT_RTPRIO, 0, 0),
    (Resource::RLIMIT_RTTIME, NONE, NONE),
    (Resource::RLIMIT_STACK, 8 << 20, NONE),
    // Some programs close every descriptor up to the limit, which takes minutes if there is none.
    (Resource::RLIMIT_NOFILE, 1 << 20, 1 << 20),
    // These two count all of a user's processes, so one task would use up another's. The cgroup limits a task
    // instead.
    (Resource::RLIMIT_NPROC, NONE, NONE),
    (Resource::RLIMIT_SIGPENDING, NONE, NONE),
];

pub fn reset_umask() {
    umask(Mode::from_bits_truncate(0o022));
}

/// For a child of the executor, while it has the agent's rights. Signals are reset later, at exec.
pub fn reset() {
    // This comes before the limits are reset, since `RLIMIT_NICE` may be what permits it.
    let _ = setpriority_process(None, 0);
    sys::reset_scheduling();
    let _ = prctl::set_timerslack(TIMER_SLACK_NANOS);
    let _ = prctl::set_thp_disable(false);
    sys::reset_personality();
    for (resource, soft, hard) in LIMITS {
        let _ = set_limit(resource, soft, hard);
    }
    let _ = getrlimit(Resource::RLIMIT_MEMLOCK).and_then(|(soft, hard)| {
        set_limit(Resource::RLIMIT_MEMLOCK, soft.max(LEAST_LOCKED_BYTES), hard.max(LEAST_LOCKED_BYTES))
    });
    // Clearing the inheritable capabilities clears the ambient ones too.
    let _ = thread::capabilities(None).and_then(|sets| {
        thread::set_capabilities(None, CapabilitySets { inheritable: CapabilitySet::empty(), ..sets })
    });
    if Uid::effective().is_root() {
        let _ = thread::set_capabilities_secure_bits(CapabilitiesSecureBits::empty());
        sys::leave_session_keyring();
    }
}

/// Comes as near as the present hard limit allows, if that cannot be raised.
fn set_limit(resource: Resource, soft: rlim_t, hard: rlim_t) -> nix::Result<()> {
    setrlimit(resource, soft, hard).or_else(|_| {
        let (_, most) = getrlimit(resource)?;
        setrlimit(resource, soft.min(most), hard.min(most))
    })
}
