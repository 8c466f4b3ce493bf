//! Prints the output of Tasks, one or many at a time.

use std::{
    collections::{HashSet, VecDeque},
    pin::pin,
};

use anyhow::Context;
use crds::Task;
use futures::{StreamExt, stream::FuturesUnordered};

use crate::{
    client::{Client, JSON, Query, RequestError},
    exit,
    log_stream::LogStream,
    output,
    watcher::{Event, Watcher},
};

/// Each takes a connection. Further tasks wait for their turn, and lose nothing by that.
const CONCURRENT_FOLLOWS: usize = 128;
/// A longer line is printed in pieces, so that one without an end cannot fill the memory.
const MAX_LINE_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub follow: bool,
    pub tail: Option<u64>,
    /// Whether each line says which instance it is from.
    pub labelled: bool,
    /// Whether to carry on when nobody reads the output any more.
    pub is_incidental: bool,
}

pub async fn last_lines(client: &Client, task: &Task, lines: u64) -> Result<String, RequestError> {
    let mut body = LogStream::open(client, task, false, Some(lines)).await?;
    let mut kept = Vec::new();
    while let Some(chunk) = body.next().await? {
        kept.extend(chunk);
        kept.drain(..kept.len().saturating_sub(MAX_LINE_BYTES));
    }
    Ok(String::from_utf8_lossy(&kept).into())
}

pub async fn print(client: &Client, task: &Task, style: Style) -> anyhow::Result<()> {
    let context = || format!("cannot get the output of task/{}", task.metadata.name);
    let mut body = LogStream::open(client, task, style.follow, style.tail).await.with_context(context)?;
    let label =
        if style.labelled { format!("[{}/{}] ", task.spec.job, task.spec.instance) } else { String::new() };
    // A bar would overwrite a line that is not finished.
    let by_line = style.labelled || output::has_bars();
    let mut unfinished = Vec::new();
    while let Some(chunk) = body.next().await.with_context(context)? {
        if !by_line {
            output::bytes(&chunk)?;
            continue;
        }
        unfinished.extend(chunk);
        let whole = unfinished.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        let ready = if unfinished.len() - whole > MAX_LINE_BYTES { unfinished.len() } else { whole };
        print_lines(&label, unfinished.drain(..ready).as_slice())?;
    }
    Ok(print_lines(&label, &unfinished)?)
}

fn print_lines(label: &str, text: &[u8]) -> std::io::Result<()> {
    let lines =
        text.split_inclusive(|byte| *byte == b'\n').map(|line| line.strip_suffix(b"\n").unwrap_or(line));
    let out = lines.flat_map(|line| [label.as_bytes(), line, b"\n"]).collect::<Vec<_>>().concat();
    if out.is_empty() { Ok(()) } else { output::bytes(&out) }
}

/// Among many tasks, one whose output cannot be had is worth a remark, and the others go on.
pub fn tolerate(printed: anyhow::Result<()>) -> anyhow::Result<bool> {
    match printed {
        Err(error) if error.is::<RequestError>() => {
            output::note(format_args!("{error:#}"));
            Ok(false)
        }
        other => other.map(|()| true),
    }
}

/// Follows each selected Task as it appears, until `end` has come and all their output is printed.
pub async fn follow_all<T>(
    client: &Client,
    (path, query): (String, Query<'_>),
    wanted: impl Fn(&Task) -> bool,
    style: Style,
    end: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    let mut watcher = Watcher::new(client, JSON, path.clone(), query);
    let (mut seen, mut waiting, mut printing) = (HashSet::new(), VecDeque::new(), FuturesUnordered::new());
    // The watch may not have got as far as the last Tasks. They are listed while `printing` is still polled,
    // because one of those may hold the client's choice of a server, which the list would wait for.
    let end = async { anyhow::Ok((end.await?, client.list::<Task>(&path, query).await?)) };
    let (mut end, mut outcome) = (pin!(end), None);
    loop {
        let mut arrived = Vec::new();
        tokio::select! {
            event = watcher.next(), if outcome.is_none() => {
                if let Event::Put(task) = event? {
                    arrived.push(serde_json::from_value::<Task>(task)?);
                }
            }
            ended = &mut end, if outcome.is_none() => {
                let (ended, last_tasks) = ended?;
                (outcome, arrived) = (Some(ended), last_tasks);
            }
            Some(printed) = printing.next() => match tolerate(printed) {
                Err(error) if !(style.is_incidental && exit::is_closed_pipe(&error)) => return Err(error),
                _ => {}
            },
        }
        waiting.extend(
            arrived.into_iter().filter(|task| wanted(task) && seen.insert(task.metadata.uid.clone())),
        );
        while printing.len() < CONCURRENT_FOLLOWS
            && let Some(task) = waiting.pop_front()
        {
            printing.push(async move { print(client, &task, style).await });
        }
        if let Some(outcome) = outcome.take_if(|_| printing.is_empty()) {
            return Ok(outcome);
        }
    }
}
