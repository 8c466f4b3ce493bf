//! `backup` and `restore`.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
    pin::pin,
};

use anyhow::Context;
use futures::TryStreamExt;
use nix::{
    fcntl::{AT_FDCWD, AtFlags},
    libc,
    unistd::linkat,
};
use protocol::access::Restored;
use tempfile::NamedTempFile;

use crate::{
    args,
    client::{Client, JSON},
    exit::Exit,
    interrupts::Interrupts,
    output::{self, counted},
};

const STANDARD_STREAM: &str = "-";

pub async fn backup(client: &Client, args: args::Backup) -> anyhow::Result<()> {
    let file = &args.file;
    if file == Path::new(STANDARD_STREAM) {
        // The reader must not take half a backup for a whole one, so a closed pipe is an error here.
        return download(client, &mut io::stdout()).await.map_err(|error| {
            match error.downcast::<io::Error>() {
                Ok(error) => anyhow::anyhow!("cannot write the backup: {error}"),
                Err(error) => error,
            }
        });
    }
    let is_replaceable = fs::symlink_metadata(file).map_or(true, |found| found.is_file());
    anyhow::ensure!(
        is_replaceable,
        "{} is not a plain file; name one, or - for standard output",
        file.display()
    );
    save(client, file).await.with_context(|| format!("cannot back up to {}", file.display()))?;
    Ok(output::line(format_args!("backed up to {}", file.display()))?)
}

/// The file has mode 0600, and an earlier backup stays until this one is whole.
async fn save(client: &Client, file: &Path) -> anyhow::Result<()> {
    let directory = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
    let whole = match unnamed_file(&directory) {
        Some((mut draft, link)) => {
            download(client, &mut draft).await?;
            draft.sync_all()?;
            let name = |path: &Path| Ok(linkat(AT_FDCWD, &link, AT_FDCWD, path, AtFlags::AT_SYMLINK_FOLLOW)?);
            tempfile::Builder::new().make_in(&directory, name)?.into_temp_path()
        }
        None => {
            let mut interrupts = Interrupts::catch()?;
            let mut draft = NamedTempFile::new_in(&directory)?;
            tokio::select! {
                downloaded = download(client, &mut draft) => downloaded?,
                () = interrupts.next() => return Err(Exit::Interrupted.into()),
            }
            draft.as_file().sync_all()?;
            draft.into_temp_path()
        }
    };
    whole.persist(file)?;
    Ok(File::open(directory)?.sync_all()?)
}

/// A file that goes with this process, however that ends, and a path by which to give it a name. Some file
/// systems have no such files.
fn unnamed_file(directory: &Path) -> Option<(File, PathBuf)> {
    let file = File::options().write(true).mode(0o600).custom_flags(libc::O_TMPFILE).open(directory).ok()?;
    let link = PathBuf::from(format!("/proc/self/fd/{}", file.as_raw_fd()));
    link.exists().then_some((file, link))
}

async fn download(client: &Client, to: &mut impl Write) -> anyhow::Result<()> {
    let mut parts = pin!(client.stream(JSON, "/backup", &[]).await?);
    while let Some(part) = parts.try_next().await? {
        to.write_all(&part)?;
    }
    Ok(to.flush()?)
}

pub async fn restore(client: &Client, args: args::Restore) -> anyhow::Result<()> {
    let mut backup = Vec::new();
    let context = || format!("cannot restore {}", args.file.display());
    if args.file == Path::new(STANDARD_STREAM) {
        io::stdin().read_to_end(&mut backup)
    } else {
        File::open(&args.file).and_then(|mut file| file.read_to_end(&mut backup))
    }
    .with_context(context)?;
    let query = [("replace", if args.replace { "true" } else { "false" })];
    let Restored { taken_at, jobs, lost_tasks, credentials_changed } =
        client.upload("/restore", &query, backup).await.with_context(context)?;
    let jobs = counted(jobs, "Job");
    let lost = counted(lost_tasks, "live Task");
    output::line(format_args!("restored the backup of {taken_at}: {jobs}, with {lost} marked Lost"))?;
    if credentials_changed {
        output::note(
            "the backup's credentials are in force now, and each server has rewritten its kubeconfig and its join file",
        );
    }
    Ok(())
}
