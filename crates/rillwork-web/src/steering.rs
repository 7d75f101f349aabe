//! Pausing, resuming and limiting a tenant.

use std::time::Duration;

use axum::response::Redirect;
use rillwork::{Tenant, TenantLimits};

use crate::{
    data::QueueGroup,
    problem::{Problem, Result},
    visit::{Link, Visit},
};

/// The form's fields for each rate's count and for its period in seconds. A tenant can have this many.
pub(crate) const RATE_FIELDS: [(&str, &str); 4] =
    [("rate", "seconds"), ("rate2", "seconds2"), ("rate3", "seconds3"), ("rate4", "seconds4")];

/// The tenant that `tenant` names, in the group that `queue` does.
pub(crate) async fn chosen_tenant(visit: &Visit) -> Result<(QueueGroup, &str, Tenant)> {
    let target = visit.required_target().await?;
    let name = visit.text("tenant").ok_or_else(|| Problem::bad_request("`tenant` is missing"))?;
    let tenant = visit.data().client.tenant(&target.queue, target.group_to_ask(), name);
    Ok((target, name, tenant))
}

pub(crate) fn link(visit: &Visit, target: &QueueGroup, tenant: &str) -> Link {
    visit.link_in("tenant", target).with("tenant", tenant)
}

pub(crate) async fn steer(visit: Visit) -> Result<Redirect> {
    let (target, name, tenant) = chosen_tenant(&visit).await?;
    if target.group.is_empty() {
        return Err(Problem::refused(
            "The queue has no group yet, and a tenant's settings are a group's.",
        ));
    }
    let did = visit.text("do").unwrap_or_default();
    match did {
        "pause" => tenant.pause().await?,
        "resume" => tenant.resume().await?,
        "limit" => tenant.set_limits(limits_in(&visit)?).await?,
        _ => return Err(Problem::bad_request("`do` must be `pause`, `resume` or `limit`")),
    }
    tracing::info!(%target, tenant = ?name, "a visitor's {did} has reached a tenant");
    visit.data().forget();
    Ok(Redirect::to(&link(&visit, &target, name).with("did", did).to_string()))
}

fn limits_in(visit: &Visit) -> Result<TenantLimits> {
    let mut limits = TenantLimits::new();
    for (count, seconds) in RATE_FIELDS {
        let Some(count) = visit.parse(count)? else { continue };
        let period = visit.parse(seconds)?.and_then(|time| Duration::try_from_secs_f64(time).ok());
        let period =
            period.ok_or_else(|| Problem::bad_request("a rate needs a number of seconds"))?;
        let add =
            if limits.get_rate().is_none() { TenantLimits::rate } else { TenantLimits::also_rate };
        limits = add(limits, count, period);
    }
    limits = visit.parse("concurrency")?.map_or(limits, |jobs| limits.concurrency(jobs));
    Ok(visit.parse("weight")?.map_or(limits, |starts| limits.weight(starts)))
}
