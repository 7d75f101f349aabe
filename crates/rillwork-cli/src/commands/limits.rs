use std::{fmt, time::Duration};

use rillwork::{Client, Limits};
use serde::Serialize;

use crate::{
    failure::{Exit, Result},
    output::{Cell, Millis, Row},
    parse::{self, OrNone},
    scope::{OneGroup, Queue, Scope},
    session::Session,
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// List the limits in force
    List(Scope),
    /// Override some limits and keep the rest, until `reset`. `none` removes a limit
    Set {
        #[command(flatten)]
        target: OneGroup,
        #[command(flatten)]
        changes: Box<Changes>,
    },
    /// Put the limits that workers declare back in force
    Reset(OneGroup),
}

impl Default for Verb {
    fn default() -> Self {
        Self::List(Scope::default())
    }
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(crate) struct Changes {
    /// How many attempts may start in a time, such as 100/s
    #[arg(long, value_parser = parse::or_none(parse::rate))]
    rate: Option<OrNone<(u32, Duration)>>,
    /// How many may start in a longer time besides, such as 2000/min. May be repeated, and replaces all such rates
    #[arg(long, value_name = "RATE", value_parser = parse::or_none(parse::rate))]
    also_rate: Vec<OrNone<(u32, Duration)>>,
    /// How many may start at once after a lull, before the rate applies
    #[arg(long, value_name = "COUNT", value_parser = parse::or_none(parse::positive::<u32>))]
    burst: Option<OrNone<u32>>,
    /// How many jobs may run at once
    #[arg(long, value_name = "COUNT", value_parser = parse::or_none(parse::positive::<u32>))]
    concurrency: Option<OrNone<u32>>,
    /// The rate for the jobs of each key
    #[arg(long, value_name = "RATE", value_parser = parse::or_none(parse::rate))]
    per_key_rate: Option<OrNone<(u32, Duration)>>,
    /// How many jobs of each key may be under way
    #[arg(long, value_name = "COUNT", value_parser = parse::or_none(parse::positive::<u32>))]
    per_key_concurrency: Option<OrNone<u32>>,
    /// The rate for each tenant that has none of its own
    #[arg(long, value_name = "RATE", value_parser = parse::or_none(parse::rate))]
    per_tenant_rate: Option<OrNone<(u32, Duration)>>,
    /// Like --also-rate, beside the rate for each tenant
    #[arg(long, value_name = "RATE", value_parser = parse::or_none(parse::rate))]
    also_per_tenant_rate: Vec<OrNone<(u32, Duration)>>,
    /// How many jobs of each tenant may run at once, unless it has a number of its own
    #[arg(long, value_name = "COUNT", value_parser = parse::or_none(parse::positive::<u32>))]
    per_tenant_concurrency: Option<OrNone<u32>>,
    /// Serve priorities in order, but first the jobs that have waited this long
    #[arg(long, value_name = "DURATION", value_parser = parse::or_none(parse::duration))]
    strict_priority: Option<OrNone<Duration>>,
}

impl Changes {
    fn applied_to(&self, old: Limits) -> Result<Limits> {
        let mut new = Limits::new();
        new = changed(new, (self.rate, old.get_rate()), |new, (jobs, time)| new.rate(jobs, time));
        // Removing a rate also removes its old burst and further rates, which mean nothing without it.
        new = changed(new, (self.burst, new.get_rate().and(old.get_burst())), Limits::burst);
        let further = further_rates(&self.also_rate, new.get_rate().map(|_| old.get_also_rates()))?;
        new = further.into_iter().fold(new, |new, (jobs, time)| new.also_rate(jobs, time));
        new = changed(new, (self.concurrency, old.get_concurrency()), Limits::concurrency);
        new = changed(new, (self.per_key_rate, old.get_per_key_rate()), |new, (jobs, time)| {
            new.per_key_rate(jobs, time)
        });
        let per_key = (self.per_key_concurrency, old.get_per_key_concurrency());
        new = changed(new, per_key, Limits::per_key_concurrency);
        new =
            changed(new, (self.per_tenant_rate, old.get_per_tenant_rate()), |new, (jobs, time)| {
                new.per_tenant_rate(jobs, time)
            });
        let kept = new.get_per_tenant_rate().map(|_| old.get_also_per_tenant_rates());
        let further = further_rates(&self.also_per_tenant_rate, kept)?;
        new =
            further.into_iter().fold(new, |new, (jobs, time)| new.also_per_tenant_rate(jobs, time));
        let per_tenant = (self.per_tenant_concurrency, old.get_per_tenant_concurrency());
        new = changed(new, per_tenant, Limits::per_tenant_concurrency);
        Ok(changed(new, (self.strict_priority, old.get_strict_priority()), Limits::strict_priority))
    }
}

/// Sets the value that was given, or else the old one.
pub(super) fn changed<L: Copy, T>(
    limits: L,
    (change, old): (Option<OrNone<T>>, Option<T>),
    set: fn(L, T) -> L,
) -> L {
    change.map_or(old, |new| new.0).map_or(limits, |value| set(limits, value))
}

/// The rates that apply on top of the main one: those on the command line, or else the old ones.
pub(super) fn further_rates(
    given: &[OrNone<(u32, Duration)>],
    kept: Option<Vec<(u32, Duration)>>,
) -> Result<Vec<(u32, Duration)>> {
    match given {
        [] => Ok(kept.unwrap_or_default()),
        [OrNone(None)] => Ok(Vec::new()),
        _ => given
            .iter()
            .map(|rate| rate.0)
            .collect::<Option<_>>()
            .ok_or_else(|| Exit::Usage.because("give either further rates or `none`, not both")),
    }
}

pub(crate) async fn run(session: &Session, verb: Verb) -> Result {
    let Session { client, out, .. } = session;
    let (target, changes) = match verb {
        Verb::List(scope) => {
            let look = async |queue: Queue| {
                let mut rows = Vec::new();
                for group in &queue.groups {
                    rows.push(InForce::read(client, &queue.name, group).await?);
                }
                Ok(rows)
            };
            return out.survey(scope.survey(client, look).await?, "There are no groups.");
        }
        Verb::Set { target, changes } => (target, Some(changes)),
        Verb::Reset(target) => (target, None),
    };
    let (queue, group) = target.resolve(client).await?;
    let limits = client.limits(&queue, &group);
    match changes {
        Some(changes) => limits.set_override(changes.applied_to(limits.get().await?)?).await?,
        None => limits.clear_override().await?,
    }
    out.changed(InForce::read(client, &queue, &group).await?)
}

#[derive(Serialize)]
struct InForce {
    queue: String,
    group: String,
    #[serde(flatten)]
    limits: Values,
    overridden: bool,
    declared: Values,
}

impl InForce {
    async fn read(client: &Client, queue: &str, group: &str) -> rillwork::Result<Self> {
        let limits = client.limits(queue, group);
        let (declared, overridden) = tokio::try_join!(limits.declared(), limits.get_override())?;
        Ok(Self {
            queue: queue.to_owned(),
            group: group.to_owned(),
            limits: overridden.unwrap_or(declared).into(),
            overridden: overridden.is_some(),
            declared: declared.into(),
        })
    }
}

impl Row for InForce {
    fn cells(&self) -> Vec<Cell> {
        vec![
            Cell::text("QUEUE", &self.queue),
            Cell::text("GROUP", &self.group),
            Cell::maybe("RATE", Rate::in_words(self.limits.rate, &self.limits.also_rates)).right(),
            Cell::maybe("BURST", self.limits.burst).right(),
            Cell::maybe("CONCURRENCY", self.limits.concurrency).right(),
            Cell::maybe("PER-KEY RATE", self.limits.per_key_rate).right(),
            Cell::maybe("PER-KEY CONCURRENCY", self.limits.per_key_concurrency).right(),
            Cell::maybe(
                "PER-TENANT RATE",
                Rate::in_words(self.limits.per_tenant_rate, &self.limits.also_per_tenant_rates),
            )
            .right(),
            Cell::maybe("PER-TENANT CONCURRENCY", self.limits.per_tenant_concurrency).right(),
            Cell::maybe("STRICT PRIORITY", self.limits.strict_priority_ms).right(),
            Cell::text("SOURCE", if self.overridden { "override" } else { "workers" }),
        ]
    }
}

#[derive(Serialize)]
struct Values {
    rate: Option<Rate>,
    also_rates: Vec<Rate>,
    burst: Option<u32>,
    concurrency: Option<u32>,
    per_key_rate: Option<Rate>,
    per_key_concurrency: Option<u32>,
    per_tenant_rate: Option<Rate>,
    also_per_tenant_rates: Vec<Rate>,
    per_tenant_concurrency: Option<u32>,
    strict_priority_ms: Option<Millis>,
}

impl From<Limits> for Values {
    fn from(limits: Limits) -> Self {
        Self {
            rate: limits.get_rate().map(Rate::from),
            also_rates: Rate::all(limits.get_also_rates()),
            burst: limits.get_burst(),
            concurrency: limits.get_concurrency(),
            per_key_rate: limits.get_per_key_rate().map(Rate::from),
            per_key_concurrency: limits.get_per_key_concurrency(),
            per_tenant_rate: limits.get_per_tenant_rate().map(Rate::from),
            also_per_tenant_rates: Rate::all(limits.get_also_per_tenant_rates()),
            per_tenant_concurrency: limits.get_per_tenant_concurrency(),
            strict_priority_ms: limits.get_strict_priority().map(Millis),
        }
    }
}

#[derive(Clone, Copy, Serialize)]
pub(crate) struct Rate {
    count: u32,
    period_ms: Millis,
}

impl Rate {
    pub(crate) fn all(rates: Vec<(u32, Duration)>) -> Vec<Self> {
        rates.into_iter().map(Self::from).collect()
    }

    /// A rate with its further ones.
    pub(super) fn in_words(first: Option<Self>, further: &[Self]) -> Option<String> {
        let all: Vec<_> = [first?].iter().chain(further).map(Self::to_string).collect();
        Some(all.join(", "))
    }
}

impl From<(u32, Duration)> for Rate {
    fn from((count, period): (u32, Duration)) -> Self {
        Self { count, period_ms: Millis(period) }
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let period = self.period_ms.to_string().replace(' ', "");
        let unit = period.strip_prefix('1').filter(|rest| rest.chars().all(char::is_alphabetic));
        write!(f, "{}/{}", self.count, unit.unwrap_or(&period))
    }
}
