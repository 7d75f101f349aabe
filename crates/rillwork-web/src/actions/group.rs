//! Pausing, resuming and limiting a group.

use rillwork::Limits;

use super::rates::RateFields;
use crate::{
    data::QueueGroup,
    problem::{Problem, Result},
    visit::{Link, Visit},
};

type SetCount = fn(Limits, u32) -> Limits;

/// The group that `queue` names.
pub(crate) async fn chosen_group(visit: &Visit) -> Result<QueueGroup> {
    let target = visit.required_target().await?;
    if target.group.is_empty() {
        return Err(Problem::refused(
            "The queue has no group yet, and these settings are a group's.",
        ));
    }
    Ok(target)
}

pub(crate) async fn steer(visit: Visit) -> Result<Link> {
    let (target, client) = (chosen_group(&visit).await?, &visit.data().client);
    let (queue, group) = (&target.queue, &target.group);
    let did = visit.text("do").unwrap_or_default();
    match did {
        "pause" => match visit.seconds("seconds")? {
            Some(time) => client.pause(queue, group).duration(time).await?,
            None => client.pause(queue, group).await?,
        },
        "resume" => client.resume(queue, group).await?,
        "limit" => client.limits(queue, group).set_override(limits_in(&visit)?).await?,
        "reset" => client.limits(queue, group).clear_override().await?,
        _ => {
            return Err(Problem::bad_request("`do` must be `pause`, `resume`, `limit` or `reset`"));
        }
    }
    tracing::info!(%target, "a visitor's {did} has reached a group");
    Ok(visit.back_or(visit.link_in("queue", &target)).with("did", format_args!("{did}-group")))
}

fn limits_in(visit: &Visit) -> Result<Limits> {
    let mut limits =
        RateFields::OWN.apply(visit, Limits::new(), [Limits::rate, Limits::also_rate])?;
    limits = RateFields::PER_KEY.apply(visit, limits, [Limits::per_key_rate; 2])?;
    let setters = [Limits::per_tenant_rate, Limits::also_per_tenant_rate];
    limits = RateFields::PER_TENANT.apply(visit, limits, setters)?;
    let counts: [(_, SetCount); 4] = [
        ("burst", Limits::burst),
        ("concurrency", Limits::concurrency),
        ("key_concurrency", Limits::per_key_concurrency),
        ("tenant_concurrency", Limits::per_tenant_concurrency),
    ];
    for (name, set) in counts {
        limits = visit.parse(name)?.map_or(limits, |count| set(limits, count));
    }
    Ok(visit.seconds("lift_after")?.map_or(limits, |age| limits.strict_priority(age)))
}
