//! What is decided about the cluster as a whole: lost Tasks, CronJobs, and the status of Agents and Quotas.

pub mod cron;
pub mod losses;
pub mod publish;
