//! How a child that could not set itself up says why: as JSON, on a pipe that exec would have closed.

use std::{
    convert::Infallible,
    io::{PipeWriter, Write},
    process,
};

use crate::contract::failure::Failure;

pub fn report_failure(mut pipe: &PipeWriter, failure: &Failure) {
    drop(serde_json::to_vec(failure).map(|complaint| pipe.write_all(&complaint)));
}

/// Ends a child that could not set itself up.
pub fn give_up(pipe: &PipeWriter, Err(failure): Result<Infallible, Failure>) -> ! {
    report_failure(pipe, &failure);
    process::exit(1)
}
