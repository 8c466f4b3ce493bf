//! Servers and agents of different releases in one cluster.
