//! How an agent follows and stops tasks when its machine is in trouble.
