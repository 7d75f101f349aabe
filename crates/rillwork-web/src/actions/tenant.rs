//! Pausing, resuming and limiting a tenant.

use rillwork::{Tenant, TenantLimits};

use super::rates::RateFields;
use crate::{
    data::QueueGroup,
    problem::{Problem, Result},
    visit::{Link, Visit},
};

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

pub(crate) async fn steer(visit: Visit) -> Result<Link> {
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
    Ok(link(&visit, &target, name).with("did", did))
}

fn limits_in(visit: &Visit) -> Result<TenantLimits> {
    let setters = [TenantLimits::rate, TenantLimits::also_rate];
    let mut limits = RateFields::OWN.apply(visit, TenantLimits::new(), setters)?;
    limits = visit.parse("concurrency")?.map_or(limits, |jobs| limits.concurrency(jobs));
    Ok(visit.parse("weight")?.map_or(limits, |starts| limits.weight(starts)))
}
