//! Signalling and cancelling a job.

use axum::response::Redirect;
use rillwork::{Cancellation, JobHandle, SignalOutcome};

use crate::{
    problem::{Problem, Result},
    visit::Visit,
};

/// The job whose handle is in `job`.
pub(crate) fn chosen_job(visit: &Visit) -> Result<JobHandle> {
    let text = visit.text("job").ok_or_else(|| Problem::bad_request("`job` is missing"))?;
    Ok(visit.data().client.handle(text)?)
}

pub(crate) async fn signal(visit: Visit) -> Result<Redirect> {
    let job = chosen_job(&visit)?;
    let name = visit.text("name").ok_or_else(|| Problem::bad_request("the signal needs a name"))?;
    match job.signal_json(name, visit.text("value").unwrap_or("null")).await? {
        SignalOutcome::TooLate => Err(too_late(&job)),
        _ => Ok(back_to(&visit, &job, "signal")),
    }
}

pub(crate) async fn cancel(visit: Visit) -> Result<Redirect> {
    let job = chosen_job(&visit)?;
    match job.cancel().await? {
        Cancellation::Cancelled => Ok(back_to(&visit, &job, "cancel")),
        Cancellation::Asked => Ok(back_to(&visit, &job, "stop")),
        _ => Err(too_late(&job)),
    }
}

fn too_late(job: &JobHandle) -> Problem {
    Problem::refused(format!("It is too late: job {} has ended.", job.id()))
}

fn back_to(visit: &Visit, job: &JobHandle, did: &str) -> Redirect {
    tracing::info!(%job, "a visitor's {did} has reached a job");
    visit.data().forget();
    let group = visit.text("group").unwrap_or_default();
    Redirect::to(&visit.job_link(job, group).with("did", did).to_string())
}

/// What the change that led here did. A link cannot put words of its own in it.
pub(crate) fn notice(visit: &Visit) -> Option<String> {
    let text = match visit.text("did")? {
        "signal" => "Sent the signal.",
        "cancel" => "Cancelled the job.",
        "stop" => "The job is running. Its handler is told to stop, and may finish.",
        "pause" => "Paused the tenant. Its running jobs finish.",
        "resume" => "Resumed the tenant.",
        "limit" => "Saved the tenant's limits.",
        _ => return None,
    };
    Some(text.to_owned())
}
