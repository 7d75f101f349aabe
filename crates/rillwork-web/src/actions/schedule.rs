//! Pausing, resuming and triggering a schedule.

use crate::{
    problem::{Problem, Result},
    visit::{Link, Visit},
};

pub(crate) async fn steer(visit: Visit) -> Result<Link> {
    let (Some(queue), Some(name)) = (visit.text("queue"), visit.text("schedule")) else {
        return Err(Problem::bad_request("`queue` or `schedule` is missing"));
    };
    let schedules = visit.data().client.schedules(queue);
    let verb = visit.text("do").unwrap_or_default();
    let did = match verb {
        "pause" => schedules.pause(name).await?.then_some("pause-schedule"),
        "resume" => schedules.resume(name).await?.then_some("resume-schedule"),
        "trigger" => (schedules.trigger(name).await?)
            .map(|job| if job.is_duplicate() { "duplicate" } else { "trigger-schedule" }),
        _ => return Err(Problem::bad_request("`do` must be `pause`, `resume` or `trigger`")),
    };
    let did = did.ok_or_else(|| {
        Problem::not_found(format!("The queue {queue:?} has no schedule {name:?}."))
    })?;
    tracing::info!(queue, schedule = name, "a visitor's {verb} has reached a schedule");
    Ok(visit.back_or(visit.link("schedules")).with("did", did))
}
