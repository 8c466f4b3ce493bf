//! Which system calls a container may make. They are named, since each architecture has numbers of its own.

use std::collections::HashSet;

/// Each group has the calls of all architectures, with the older and the 32-bit forms last.
const ALLOWED: &[&str] = &[
    // Opening, reading and writing.
    "open openat openat2 creat close close_range dup dup2 dup3 pipe pipe2 fcntl flock ioctl lseek read readv
     pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 sendfile splice tee vmsplice copy_file_range
     readahead fadvise64 fallocate truncate ftruncate fsync fdatasync sync syncfs sync_file_range cachestat
     _llseek fcntl64 sendfile64 truncate64 ftruncate64 fadvise64_64 arm_fadvise64_64 arm_sync_file_range",
    // Names and directories.
    "getcwd chdir fchdir chroot getdents getdents64 mkdir mkdirat rmdir mknod mknodat link linkat symlink
     symlinkat readlink readlinkat rename renameat renameat2 unlink unlinkat name_to_handle_at",
    // What is known of a file.
    "stat lstat fstat fstatat newfstatat statx statfs fstatfs statmount listmount access faccessat faccessat2
     umask chmod fchmod fchmodat fchmodat2 chown lchown fchown fchownat utime utimes futimesat utimensat
     getxattr lgetxattr fgetxattr getxattrat setxattr lsetxattr fsetxattr setxattrat listxattr llistxattr
     flistxattr listxattrat removexattr lremovexattr fremovexattr removexattrat
     stat64 lstat64 fstat64 fstatat64 statfs64 fstatfs64 chown32 lchown32 fchown32 utimensat_time64",
    // Waiting for events.
    "select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 eventfd
     eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch fanotify_mark io_setup io_submit
     io_cancel io_getevents io_pgetevents io_destroy _newselect pselect6_time64 ppoll_time64 io_pgetevents_time64",
    // A process's own memory.
    "brk mmap munmap mremap mprotect madvise mincore msync mseal mlock mlock2 mlockall munlock munlockall
     membarrier memfd_create memfd_secret pkey_alloc pkey_free pkey_mprotect map_shadow_stack remap_file_pages
     mbind get_mempolicy set_mempolicy set_mempolicy_home_node mmap2",
    // Processes and threads.
    "fork vfork execve execveat exit exit_group wait4 waitid getpid getppid gettid getpgid getpgrp setpgid getsid
     setsid pidfd_open process_mrelease prctl arch_prctl modify_ldt set_tid_address get_thread_area
     set_thread_area get_robust_list set_robust_list rseq futex futex_wait futex_waitv futex_wake futex_requeue
     getrlimit setrlimit prlimit64 getrusage times waitpid ugetrlimit futex_time64",
    // Debugging, which reaches only the container's own processes.
    "ptrace process_vm_readv process_vm_writev uprobe uretprobe",
    // Scheduling.
    "sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam
     sched_getscheduler sched_setscheduler sched_get_priority_min sched_get_priority_max sched_rr_get_interval
     getpriority setpriority ioprio_get ioprio_set getcpu nice sched_rr_get_interval_time64",
    // Users, and giving up rights.
    "getuid geteuid getresuid setuid setreuid setresuid setfsuid getgid getegid getresgid setgid setregid
     setresgid setfsgid getgroups setgroups capget capset seccomp landlock_create_ruleset landlock_add_rule
     landlock_restrict_self lsm_get_self_attr lsm_set_self_attr lsm_list_modules
     getuid32 geteuid32 getresuid32 setuid32 setreuid32 setresuid32 setfsuid32 getgid32 getegid32 getresgid32
     setgid32 setregid32 setresgid32 setfsgid32 getgroups32 setgroups32",
    // Signals.
    "kill tkill tgkill pidfd_send_signal pause restart_syscall sigaltstack signalfd signalfd4 rt_sigaction
     rt_sigprocmask rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo rt_sigreturn
     signal sigaction sigprocmask sigpending sigsuspend sigreturn rt_sigtimedwait_time64",
    // Clocks and timers. Adjusting one takes a capability, but the same calls read it.
    "time gettimeofday clock_gettime clock_getres adjtimex clock_adjtime nanosleep clock_nanosleep alarm getitimer
     setitimer timer_create timer_gettime timer_settime timer_getoverrun timer_delete timerfd_create
     timerfd_gettime timerfd_settime clock_gettime64 clock_getres_time64 clock_adjtime64 clock_nanosleep_time64
     timer_gettime64 timer_settime64 timerfd_gettime64 timerfd_settime64",
    // Sockets that exist.
    "socketpair bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt sendto
     sendmsg sendmmsg recvfrom recvmsg recvmmsg send recv recvmmsg_time64",
    // Queues, semaphores and shared memory, of which a container has its own.
    "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr msgget msgsnd msgrcv msgctl semget
     semop semtimedop semctl shmget shmat shmdt shmctl ipc mq_timedsend_time64 mq_timedreceive_time64
     semtimedop_time64",
    // The machine.
    "uname sysinfo getrandom",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Allow,
    Refuse,
    /// The call is said not to exist, so that programs fall back on an older one.
    Deny,
    NoNamespaces,
    OrdinarySockets,
    /// `socketcall` has the kind of a new socket in memory, where a filter cannot see it.
    NoNewSockets,
    OrdinaryPersonalities,
}

pub struct Rules(HashSet<&'static str>);

impl Rules {
    pub fn new() -> Self {
        Self(ALLOWED.iter().flat_map(|group| group.split_whitespace()).collect())
    }

    pub fn of(&self, call: &str) -> Rule {
        match call {
            "clone" => Rule::NoNamespaces,
            "socket" => Rule::OrdinarySockets,
            "socketcall" => Rule::NoNewSockets,
            "personality" => Rule::OrdinaryPersonalities,
            // A filter cannot see the flags of the first, nor what is asked of an io_uring.
            "clone3" | "io_uring_setup" | "io_uring_enter" | "io_uring_register" => Rule::Deny,
            _ if self.0.contains(call) => Rule::Allow,
            _ => Rule::Refuse,
        }
    }
}

#[cfg(test)]
mod tests {
    use syscalls::{aarch64, arm, x86, x86_64};

    use super::*;

    #[test]
    fn every_name_is_a_call_of_some_architecture() {
        for name in Rules::new().0 {
            let is_x86 = name.parse::<x86_64::Sysno>().is_ok() || name.parse::<x86::Sysno>().is_ok();
            assert!(
                is_x86 || name.parse::<aarch64::Sysno>().is_ok() || name.parse::<arm::Sysno>().is_ok(),
                "{name}"
            );
        }
    }
}
