//! `tenants`.

use std::time::Duration;

use futures_util::{FutureExt, StreamExt, TryFutureExt, stream};
use rillwork::{TenantLimits, TenantStats, Tenants};
use serde::Serialize;

use super::limits::{Rate, changed, further_rates};
use crate::{
    failure::Result,
    output::{Cell, Millis, Row},
    pages::Length,
    parse::{self, OrNone},
    scope::{OneGroup, Scope},
    session::Session,
};

#[derive(clap::Subcommand)]
pub(crate) enum Verb {
    /// List the tenants that have jobs or settings, from the one with the most waiting
    List {
        #[command(flatten)]
        scope: Scope,
        #[command(flatten)]
        length: Length,
    },
    /// Show one tenant
    Show(OneTenant),
    /// Change some of a tenant's own limits and keep the rest, until `reset`. `none` gives it the group's
    Set {
        #[command(flatten)]
        target: OneTenant,
        #[command(flatten)]
        changes: Changes,
    },
    /// Give a tenant the group's limits for each tenant again
    Reset(OneTenant),
    /// Stop a group from starting a tenant's jobs
    Pause {
        #[command(flatten)]
        target: OneTenant,
        /// Resume by itself after this long, unless a longer pause is under way
        #[arg(long = "for", value_name = "DURATION", value_parser = parse::interval)]
        duration: Option<Duration>,
    },
    /// End a tenant's pause
    Resume(OneTenant),
}

impl Default for Verb {
    fn default() -> Self {
        Self::List { scope: Scope::default(), length: Length::default() }
    }
}

#[derive(clap::Args)]
pub(crate) struct OneTenant {
    #[command(flatten)]
    group: OneGroup,
    /// The tenant
    #[arg(value_parser = parse::name, allow_negative_numbers = true)]
    tenant: String,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub(crate) struct Changes {
    /// How many of its attempts may start in a time, such as 100/s
    #[arg(long, value_parser = parse::or_none(parse::rate))]
    rate: Option<OrNone<(u32, Duration)>>,
    /// How many may start in a longer time besides, such as 2000/min. May be repeated, and replaces all such rates
    #[arg(long, value_name = "RATE", value_parser = parse::or_none(parse::rate))]
    also_rate: Vec<OrNone<(u32, Duration)>>,
    /// How many of its jobs may run at once
    #[arg(long, value_name = "COUNT", value_parser = parse::or_none(parse::positive::<u32>))]
    concurrency: Option<OrNone<u32>>,
    /// How many starts it has in each turn, from 1 to 1000
    #[arg(long, value_name = "COUNT", value_parser = parse::or_none(parse::positive::<u32>))]
    weight: Option<OrNone<u32>>,
}

impl Changes {
    fn applied_to(&self, old: TenantLimits) -> Result<TenantLimits> {
        let mut new = TenantLimits::new();
        new = changed(new, (self.rate, old.get_rate()), |new, (jobs, time)| new.rate(jobs, time));
        let further = further_rates(&self.also_rate, new.get_rate().map(|_| old.get_also_rates()))?;
        new = further.into_iter().fold(new, |new, (jobs, time)| new.also_rate(jobs, time));
        new = changed(new, (self.concurrency, old.get_concurrency()), TenantLimits::concurrency);
        Ok(changed(new, (self.weight, old.get_weight()), TenantLimits::weight))
    }
}

pub(crate) async fn run(session: &Session, verb: Verb) -> Result {
    let target = match &verb {
        Verb::List { scope, length } => return list(session, scope, length).await,
        Verb::Show(target)
        | Verb::Set { target, .. }
        | Verb::Reset(target)
        | Verb::Pause { target, .. }
        | Verb::Resume(target) => target,
    };
    let (queue, group) = target.group.resolve(&session.client).await?;
    let tenant = session.client.tenant(&queue, &group, &target.tenant);
    match &verb {
        Verb::List { .. } | Verb::Show(_) => {}
        Verb::Set { changes, .. } => {
            tenant.set_limits(changes.applied_to(tenant.stats().await?.limits())?).await?;
        }
        Verb::Reset(_) => tenant.clear_limits().await?,
        Verb::Pause { duration, .. } => {
            tenant.pause().duration(duration.unwrap_or(Duration::MAX)).await?;
        }
        Verb::Resume(_) => tenant.resume().await?,
    }
    session.out.changed(TenantView::new(&queue, &group, &tenant.stats().await?))
}

async fn list(session: &Session, scope: &Scope, length: &Length) -> Result {
    let Session { client, out, .. } = session;
    let of_group = |queue: &str, group: String| {
        let (client, queue) = (client.clone(), queue.to_owned());
        let read = async move {
            let all: Tenants = client.tenants(&queue, &group).await?;
            let view = |tenant| Ok(TenantView::new(&queue, &group, tenant));
            Ok(stream::iter(all.by_backlog().iter().map(view).collect::<Vec<_>>()))
        };
        read.boxed_local().try_flatten_stream().boxed_local()
    };
    let rows = scope.items(client, |queue| queue.by_group(of_group)).await?;
    out.stream(rows, length.most(), "No tenant has jobs or settings.").await
}

#[derive(Serialize)]
struct TenantView {
    queue: String,
    group: String,
    tenant: String,
    waiting: u64,
    waiting_is_exact: bool,
    oldest_waiting_ms: Option<Millis>,
    running: u64,
    paused: bool,
    resumes_in_ms: Option<Millis>,
    rate: Option<Rate>,
    also_rates: Vec<Rate>,
    concurrency: Option<u32>,
    weight: Option<u32>,
}

impl TenantView {
    fn new(queue: &str, group: &str, tenant: &TenantStats) -> Self {
        let limits = tenant.limits();
        Self {
            queue: queue.to_owned(),
            group: group.to_owned(),
            tenant: tenant.name().to_owned(),
            waiting: tenant.waiting(),
            waiting_is_exact: tenant.waiting_is_exact(),
            oldest_waiting_ms: tenant.oldest_waiting().map(Millis),
            running: tenant.running(),
            paused: tenant.is_paused(),
            resumes_in_ms: tenant.resumes_in().map(Millis),
            rate: limits.get_rate().map(Rate::from),
            also_rates: Rate::all(limits.get_also_rates()),
            concurrency: limits.get_concurrency(),
            weight: limits.get_weight(),
        }
    }
}

impl Row for TenantView {
    fn cells(&self) -> Vec<Cell> {
        let bound = if self.waiting_is_exact { "" } else { "≥" };
        let state = match self.resumes_in_ms {
            Some(time) => format!("paused for {}", time.roughly()),
            None => if self.paused { "paused" } else { "active" }.to_owned(),
        };
        vec![
            Cell::text("QUEUE", &self.queue),
            Cell::text("GROUP", &self.group),
            Cell::text("TENANT", &self.tenant),
            Cell::number("WAITING", format!("{bound}{}", self.waiting)),
            Cell::maybe("OLDEST", self.oldest_waiting_ms.map(Millis::roughly)).right(),
            Cell::number("RUNNING", self.running),
            Cell::maybe("RATE", Rate::in_words(self.rate, &self.also_rates)).right(),
            Cell::maybe("CONCURRENCY", self.concurrency).right(),
            Cell::maybe("WEIGHT", self.weight).right(),
            Cell::text("STATE", state),
        ]
    }
}
