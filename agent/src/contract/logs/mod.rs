//! A task's output, in numbered segments so that the oldest can be dropped.

mod read;
mod write;

pub use self::{
    read::{drop_all, read, size},
    write::Writer,
};

const KEPT_BYTES: u64 = 64 << 20;
const SEGMENT_BYTES: u64 = 4 << 20;
