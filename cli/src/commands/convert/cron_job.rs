//! A `batch/v1` CronJobSpec as Muster's.

use crds::Schedule;
use jiff::{Timestamp, tz::TimeZone};
use serde_json::{Value, json};

use super::{job, metadata, seconds, source::Source};
use crate::manifest::Complaint;

pub fn spec(source: &mut Source) -> Result<Value, Vec<Complaint>> {
    let written: String = source.take("/spec/schedule").unwrap_or_default();
    // Kubernetes once took the zone as a prefix of the schedule.
    let prefixed =
        written.trim_start_matches("CRON_").strip_prefix("TZ=").and_then(|rest| rest.split_once(' '));
    let (zone, schedule) =
        prefixed.map_or((None, &*written), |(zone, schedule)| (Some(zone.to_owned()), schedule));
    let zone = zone.or_else(|| source.take("/spec/timeZone"));
    if zone.is_none() {
        source.note(
            "/spec/timeZone",
            "is absent, which means UTC here, and the controller's own zone in Kubernetes",
        );
    }

    let rewritten = Schedule::as_in_kubernetes(schedule);
    if let Some(rewritten) = &rewritten {
        source.note("/spec/schedule", format!("has become {rewritten:?}, which has the same times here"));
    }
    if zone.as_deref().is_some_and(has_daylight_saving) {
        source.note(
            "/spec/schedule",
            "a fixed time that daylight saving skips or repeats runs once here, and not at all or twice in Kubernetes",
        );
    }

    // Kubernetes allows overlap unless it is told otherwise, and Muster forbids it.
    let policy: String = source.take("/spec/concurrencyPolicy").unwrap_or_else(|| "Allow".into());
    if policy == "Forbid" {
        source.note(
            "/spec/concurrencyPolicy",
            "a time that finds a Job running is skipped, and is not made up when that ends",
        );
    }
    let limits = ["successful", "failed"]
        .map(|outcome| source.take::<u32>(&format!("/spec/{outcome}JobsHistoryLimit")));
    let keep =
        (limits != [None; 2]).then(|| limits[0].unwrap_or(3).saturating_add(limits[1].unwrap_or(1)).max(1));
    if let Some(keep) = keep {
        source.note(
            "/spec",
            format!("the two history limits have become keepJobs: {keep}, for Jobs of either outcome"),
        );
    }

    let mut labels = metadata(source, "/spec/jobTemplate/metadata");
    for field in ["name", "generateName", "namespace"] {
        if !labels[field].take().is_null() {
            source.note(
                &format!("/spec/jobTemplate/metadata/{field}"),
                "is left out; Kubernetes ignores it too",
            );
        }
    }
    Ok(json!({
        "schedule": rewritten.as_deref().unwrap_or(schedule.trim()),
        "timeZone": zone,
        "concurrencyPolicy": policy,
        "startingDeadline": seconds(source, "/spec/startingDeadlineSeconds"),
        "suspend": source.take::<bool>("/spec/suspend").filter(|suspend| *suspend),
        "keepJobs": keep,
        "jobTemplate": {"metadata": labels, "spec": job::spec(source, "/spec/jobTemplate/spec")?},
    }))
}

fn has_daylight_saving(zone: &str) -> bool {
    TimeZone::get(zone).is_ok_and(|zone| zone.following(Timestamp::now()).next().is_some())
}
