//! Says how many tests this run of `cargo test` has skipped, and how to run them.

fn main() {
    println!("{}", harness::summarize_skips());
}
