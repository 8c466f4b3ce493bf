//! What a task sees, however its agent was started.
