//! Pausing and limiting, from any process.

use std::time::{Duration, SystemTime};

use crate::{
    client::{Boxed, Client, Tenant},
    error::Result,
    job::{
        Limits,
        time::{self, MAX_DELAY},
    },
    store::{Setting, Settings},
};

impl Client {
    /// Stops a group from starting a queue's jobs, once the returned builder is awaited. Its workers
    /// obey within a second, running jobs finish, and enqueues go on.
    pub fn pause(&self, queue: &str, group: &str) -> Pause {
        Pause { of: Paused::Group(self.limits(queue, group)), duration: MAX_DELAY }
    }

    /// Ends a [pause](Self::pause).
    pub async fn resume(&self, queue: &str, group: &str) -> Result<()> {
        self.limits(queue, group).change(&[Setting::Resume]).await.map(drop)
    }

    /// When a group's [pause](Self::pause) ends by itself, if it has one that does.
    #[doc(hidden)]
    pub async fn resumes_at(&self, queue: &str, group: &str) -> Result<Option<SystemTime>> {
        let until = self.limits(queue, group).change(&[]).await?.paused_until;
        let never = self.store().unix_millis().saturating_add(time::millis(MAX_DELAY / 2));
        Ok(until.filter(|&until| until < never).map(time::from_unix_millis))
    }

    /// The limits on a group's work on a queue.
    ///
    /// ```no_run
    /// # async fn example(client: rillwork::Client) -> rillwork::Result<()> {
    /// let limits = client.limits("welcome", "mailers");
    /// limits.set_override(limits.get().await?.concurrency(2)).await?;
    /// limits.clear_override().await?;
    /// # Ok(()) }
    /// ```
    pub fn limits(&self, queue: &str, group: &str) -> GroupLimits {
        GroupLimits { client: self.clone(), queue: queue.to_owned(), group: group.to_owned() }
    }
}

/// A pause that begins when this is awaited. Made by [`Client::pause`] and [`Tenant::pause`].
#[derive(Debug, Clone)]
#[must_use = "nothing is paused until this is awaited"]
pub struct Pause {
    of: Paused,
    duration: Duration,
}

#[derive(Debug, Clone)]
enum Paused {
    Group(GroupLimits),
    Tenant(Tenant),
}

impl Pause {
    pub(in crate::client) fn of_tenant(tenant: Tenant) -> Self {
        Self { of: Paused::Tenant(tenant), duration: MAX_DELAY }
    }

    /// Makes the pause end after this long. A longer pause that is under way is not shortened.
    pub fn duration(self, duration: Duration) -> Self {
        Self { duration: duration.min(MAX_DELAY), ..self }
    }
}

impl IntoFuture for Pause {
    type Output = Result<()>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            match self.of {
                Paused::Group(group) => {
                    group.change(&[Setting::PauseFor(self.duration)]).await.map(drop)
                }
                Paused::Tenant(tenant) => tenant.pause_for(self.duration).await,
            }
        })
    }
}

/// One group's limits on one queue. Made by [`Client::limits`].
#[derive(Debug, Clone)]
#[must_use]
pub struct GroupLimits {
    client: Client,
    queue: String,
    group: String,
}

impl GroupLimits {
    /// The limits in force: the override, or else the declared ones.
    pub async fn get(&self) -> Result<Limits> {
        let Settings { declared, overridden, .. } = self.change(&[]).await?;
        Ok(Limits::from_text(&overridden.or(declared).unwrap_or_default()))
    }

    /// The limits of the last worker that [declared](crate::Worker::limits) any.
    pub async fn declared(&self) -> Result<Limits> {
        Ok(Limits::from_text(&self.change(&[]).await?.declared.unwrap_or_default()))
    }

    /// The override, if there is one.
    pub async fn get_override(&self) -> Result<Option<Limits>> {
        Ok(self.change(&[]).await?.overridden.as_deref().map(Limits::from_text))
    }

    /// Replaces all the declared limits with these. The override survives restarts of workers.
    pub async fn set_override(&self, limits: Limits) -> Result<()> {
        self.change(&[Setting::Override(Some(limits.to_text()?))]).await.map(drop)
    }

    /// Puts the declared limits back in force.
    pub async fn clear_override(&self) -> Result<()> {
        self.change(&[Setting::Override(None)]).await.map(drop)
    }

    async fn change(&self, changes: &[Setting]) -> Result<Settings> {
        let layout = self.client.layout(&self.queue, Some(&self.group)).await?;
        self.client.store().settings(&layout.home, &self.group, changes).await
    }
}
