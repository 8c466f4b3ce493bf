//! Large transfers never delay heartbeats.
