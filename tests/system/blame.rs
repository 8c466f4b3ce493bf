//! Blame follows the evidence across machines.
