//! Starts a task's processes. Each child sets itself up, and says over a pipe why that failed, if it did.

use std::{
    collections::BTreeMap,
    convert::Infallible,
    env, fs,
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::unix::fs::fchown,
    process,
};

use nix::{
    sys::prctl,
    unistd::{self, Gid, Pid, Uid},
};

use super::{checker, container, exec, home::Home, inherited, sys};
use crate::{
    failure::{Doing, Failure},
    launch::{Launch, Place, User},
    task_dir::TaskDir,
};

/// When the machine runs out of memory, the kernel should choose a task, and not the agent or an executor.
const OOM_SCORE_ADJUSTMENT: &str = "500";

pub struct Started {
    /// The command's, or that of its container's first process. It leads a process group.
    pub pid: Pid,
    /// Why the launch failed, if it does. It is closed once the command runs.
    pub failure: PipeReader,
    /// Standard output and standard error together.
    pub output: PipeReader,
    /// A line for each health check: empty for a pass, and otherwise what went wrong.
    pub checks: PipeReader,
    /// How the command ended, if it is a container's.
    pub exit: PipeReader,
}

/// The ends of the pipes that the children write to.
pub struct Pipes {
    pub output: PipeWriter,
    pub failure: PipeWriter,
    pub checks: PipeWriter,
}

pub fn start(dir: &TaskDir, launch: &Launch) -> Result<Started, Failure> {
    let pipe = || io::pipe().doing("make a pipe");
    let ((output, output_end), (failure, failure_end)) = (pipe()?, pipe()?);
    let ((checks, checks_end), (exit, exit_end)) = (pipe()?, pipe()?);
    let pipes = Pipes { output: output_end, failure: failure_end, checks: checks_end };
    let pid = match &launch.place {
        Place::Container(container) => container::start(dir, launch, container, pipes, exit_end)?,
        Place::Host(user) => {
            let home = Home::make(dir, user.as_ref()).doing("make the task's directory")?;
            let output = pipes.output.try_clone().doing("copy a pipe")?;
            let prepare = || leave_executor(launch, &output).map(|()| home.variables(user.as_ref()));
            start_commands(launch, user.as_ref(), pipes, prepare)?.0
        }
    };
    Ok(Started { pid, failure, output, checks, exit })
}

/// Takes on the task's settings and streams. That lets go of the control pipe and of the socket for offering
/// spares, which only the executor may hold.
pub fn leave_executor(launch: &Launch, output: &PipeWriter) -> Result<(), Failure> {
    // Standard error is /dev/null until now.
    let redirected = unistd::dup2_stdin(io::stderr()).and_then(|()| unistd::dup2_stdout(output));
    redirected.and_then(|()| unistd::dup2_stderr(output)).doing("connect the task's output")?;
    inherited::reset();
    // This fails only if the score is higher already.
    drop(fs::write("/proc/self/oom_score_adj", OOM_SCORE_ADJUSTMENT));
    launch.cgroup.join().doing("enter the task's cgroup")
}

/// Starts the command, and the process that checks its health. Each first calls `prepare`, which returns the
/// variables that it has unless it sets them. Every failure is told on its pipe, of which there must be no other
/// copy: the checker would hold that open for ever.
///
/// Nothing of the task's runs until the pipe that is returned is dropped and the checker is ready, and no check
/// runs before the command. So a task cannot make its own launch fail or hang, and have the machine blamed.
pub fn start_commands(
    launch: &Launch,
    user: Option<&User>,
    Pipes { output, failure, checks }: Pipes,
    prepare: impl Fn() -> Result<BTreeMap<String, String>, Failure>,
) -> Result<(Pid, PipeWriter), Failure> {
    let tell = |error: &Failure| complain(&failure, error);
    let fork = || sys::fork().doing("start a process").inspect_err(tell);
    let pipe = || io::pipe().doing("make a pipe").inspect_err(tell);
    let enter = || {
        // Otherwise the task could not open /dev/stdout.
        fchown(&output, user.map(|user| user.uid), None).doing("hand the output over")?;
        unistd::setpgid(Pid::from_raw(0), Pid::from_raw(0)).doing("start a process group")?;
        let mut env = prepare()?;
        env.extend(launch.env.clone());
        if launch.no_new_privileges {
            prctl::set_no_new_privs().doing("renounce new privileges")?;
        }
        user.map_or(Ok(()), become_user).doing("become the task's user")?;
        let enter_directory =
            |path: &String| env::set_current_dir(path).doing_as_asked(&format!("enter {path:?}"));
        launch.working_dir.iter().try_for_each(enter_directory).map(|()| env)
    };
    let (all_ready, preparing) = pipe()?;
    let check = launch.check.as_ref().map(|check| pipe().map(|ends| (check, ends))).transpose()?;
    let Some(main) = fork()? else {
        drop(preparing);
        let env = enter().inspect(|_| await_close(all_ready));
        give_up(&failure, env.and_then(|env| exec::exec(&launch.command, &env)))
    };
    if let Some((check, (command_runs, starting))) = check
        && fork()?.is_none()
    {
        let env = enter().and_then(|env| checker::prepare().map(|()| env));
        let env = env.unwrap_or_else(|error| give_up(&failure, Err(error)));
        drop((failure, preparing, starting));
        await_close(command_runs);
        checker::run(check, &env, checks)
    }
    Ok((main, preparing))
}

fn await_close(mut pipe: PipeReader) {
    drop(pipe.read_to_end(&mut Vec::new()));
}

pub fn join_groups(user: &User) -> nix::Result<()> {
    let gid = Gid::from_raw(user.gid);
    unistd::setgroups(&user.groups.iter().copied().map(Gid::from_raw).collect::<Vec<_>>())?;
    unistd::setresgid(gid, gid, gid)
}

pub fn become_user(user: &User) -> nix::Result<()> {
    let uid = Uid::from_raw(user.uid);
    join_groups(user)?;
    unistd::setresuid(uid, uid, uid)
}

fn complain(mut pipe: &PipeWriter, failure: &Failure) {
    drop(serde_json::to_vec(failure).map(|complaint| pipe.write_all(&complaint)));
}

/// Ends a child that could not set itself up.
pub fn give_up(pipe: &PipeWriter, Err(failure): Result<Infallible, Failure>) -> ! {
    complain(pipe, &failure);
    process::exit(1)
}
