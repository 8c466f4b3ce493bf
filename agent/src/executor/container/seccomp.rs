//! The system call filter: the rules of `calls`, as a program for the kernel.
//!
//! It is put together here, because seccompiler's own filters are for one architecture and have one answer.

use std::{env, io, iter};

use nix::libc::{self, BPF_JA, BPF_JEQ, BPF_JGT, BPF_JSET};
use seccompiler::sock_filter;
use syscalls::{aarch64, arm, x86, x86_64};

use super::calls::{Rule, Rules};

/// The number of `removexattrat`, which is the same everywhere. Later calls are said not to exist, and with
/// them those of x32.
const LAST_CONSIDERED: u32 = 466;

const NEW_NAMESPACES: i32 = libc::CLONE_NEWUSER
    | libc::CLONE_NEWNS
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWCGROUP;
/// The first opens up the kernel's ciphers, and the second leads to the hypervisor whatever the namespace.
const ODD_SOCKETS: [u32; 2] = [libc::AF_ALG as u32, libc::AF_VSOCK as u32];
const SOCKETCALL_SOCKET: u32 = 1;
/// Linux and 32-bit Linux, each also with an old `uname`, and the query.
const PERSONALITIES: [u32; 5] = [0, 8, 0x2_0000, 0x2_0008, u32::MAX];

// Offsets in the kernel's `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const FIRST_ARGUMENT: u32 = 16;

const ALLOW: sock_filter = end(libc::SECCOMP_RET_ALLOW);
const REFUSE: sock_filter = end(libc::SECCOMP_RET_ERRNO | libc::EPERM as u32);
const DENY: sock_filter = end(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);

struct Architecture {
    /// As in the kernel's audit.h.
    id: u32,
    name_of: fn(usize) -> Option<&'static str>,
    /// Harmless calls outside its table.
    private: &'static [u32],
}

const X86: [Architecture; 2] = [
    Architecture { id: 0xC000_003E, name_of: |it| Some(x86_64::Sysno::new(it)?.name()), private: &[] },
    Architecture { id: 0x4000_0003, name_of: |it| Some(x86::Sysno::new(it)?.name()), private: &[] },
];
const ARM: [Architecture; 2] = [
    Architecture { id: 0xC000_00B7, name_of: |it| Some(aarch64::Sysno::new(it)?.name()), private: &[] },
    Architecture {
        id: 0x4000_0028,
        name_of: |it| Some(arm::Sysno::new(it)?.name()),
        // breakpoint, cacheflush and set_tls.
        private: &[0xF_0001, 0xF_0002, 0xF_0005],
    },
];

pub fn install() -> io::Result<()> {
    let architectures = match env::consts::ARCH {
        "x86_64" => X86,
        "aarch64" => ARM,
        _ => return Err(io::ErrorKind::Unsupported.into()),
    };
    let rules = Rules::new();
    let mut program = vec![load(ARCHITECTURE)];
    for architecture in architectures {
        let part = part_for(&architecture, &rules);
        program.extend([jump(BPF_JEQ, architecture.id, 1, 0), jump(BPF_JA, part.len() as u32, 0, 0)]);
        program.extend(part);
    }
    program.push(end(libc::SECCOMP_RET_KILL_PROCESS));
    seccompiler::apply_filter(&program).map_err(io::Error::other)
}

/// Neighbouring calls with the same rule share one test.
fn part_for(architecture: &Architecture, rules: &Rules) -> Vec<sock_filter> {
    let rule_of = |number| (architecture.name_of)(number as usize).map_or(Rule::Deny, |name| rules.of(name));
    let all: Vec<_> = (0..=LAST_CONSIDERED).map(|number| (number, rule_of(number))).collect();
    let mut part = vec![load(NUMBER)];
    for &(last, rule) in all.chunk_by(|one, next| one.1 == next.1).filter_map(<[_]>::last) {
        let steps = steps_of(rule);
        part.push(jump(BPF_JGT, last, steps.len() as u8, 0));
        part.extend(steps);
    }
    part.extend(if_any(architecture.private, &ALLOW, DENY));
    part
}

fn steps_of(rule: Rule) -> Vec<sock_filter> {
    let by_argument = |steps: Vec<_>| iter::once(load(FIRST_ARGUMENT)).chain(steps).collect();
    match rule {
        Rule::Allow => vec![ALLOW],
        Rule::Refuse => vec![REFUSE],
        Rule::Deny => vec![DENY],
        Rule::NoNamespaces => by_argument(vec![jump(BPF_JSET, NEW_NAMESPACES as u32, 0, 1), REFUSE, ALLOW]),
        Rule::OrdinarySockets => by_argument(if_any(&ODD_SOCKETS, &REFUSE, ALLOW)),
        Rule::NoNewSockets => by_argument(if_any(&[SOCKETCALL_SOCKET], &DENY, ALLOW)),
        Rule::OrdinaryPersonalities => by_argument(if_any(&PERSONALITIES, &ALLOW, REFUSE)),
    }
}

/// Compares what was loaded last.
fn if_any(values: &[u32], then: &sock_filter, otherwise: sock_filter) -> Vec<sock_filter> {
    values.iter().flat_map(|value| [jump(BPF_JEQ, *value, 0, 1), then.clone()]).chain([otherwise]).collect()
}

fn load(offset: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_LD | libc::BPF_W | libc::BPF_ABS) as u16, jt: 0, jf: 0, k: offset }
}

/// Skips one of two numbers of instructions.
fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter { code: (libc::BPF_JMP | test | libc::BPF_K) as u16, jt: if_true, jf: if_false, k: value }
}

const fn end(action: u32) -> sock_filter {
    sock_filter { code: (libc::BPF_RET | libc::BPF_K) as u16, jt: 0, jf: 0, k: action }
}
