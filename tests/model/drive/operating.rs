//! What an operator does.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rillwork::{ErrorKind, TenantLimits};

use crate::{
    breach::{Checked, Kind},
    case::{Change, GroupName, Limits, Number, Outcome, Steering, TenantName},
    reference::State,
    rig::{HOUR, Item, Place, QUEUE, Rig, Wait},
};

impl Rig<'_> {
    pub(super) async fn cancel(&mut self, job: Number) -> Checked {
        let reply = self.call(async || self.handles[&job].cancel().await).await?;
        if self.redis.has_failed() {
            self.hurry_checks();
            self.handles[&job].cancel().await?;
        }
        let right = self.expected.cancel(job);
        self.follow_cancellation(job).await?;
        Kind::Reply.unless(right.contains(&reply), || format!("{reply:?}, and not {right:?}"))
    }

    pub(super) async fn erase(&mut self, job: Number) -> Checked {
        let is_nowhere = self.places().copies.iter().all(|copy| copy.1 != job);
        self.call(async || self.handles[&job].erase().await).await?;
        // An erasure cannot find the `unique_for` key of an untagged job that has ended and been freed, so the key is
        // freed here.
        let held = self.expected.unique_keys.iter().find(|&(_, &holder)| holder == job);
        if let Some((&key, _)) = held.filter(|_| is_nowhere && !self.setup.has_history) {
            self.call(async || self.client.free_unique::<Item>(key).await).await?;
        }
        self.held.retain(|&(_, held), _| held != job);
        self.expected.erase(job);
        Ok(())
    }

    /// Changes the job's retry in `group`, or with `None` the delayed job.
    pub(super) async fn change_waiting(
        &mut self,
        group: Option<GroupName>,
        job: Number,
        change: Change,
    ) -> Checked {
        let (list, expected) = match group {
            Some(group) => {
                (self.client.retries(QUEUE, group), self.expected.change_retry(group, job, change))
            }
            None => (self.client.delayed(QUEUE), self.expected.change_delayed(job, change)),
        };
        let id = self.handles[&job].id();
        let call = async || match change {
            Change::RunNow => list.run_now(id).await,
            Change::Reschedule => list.reschedule(id, SystemTime::now() + 2 * HOUR).await,
            Change::Cancel => list.cancel(id).await,
        };
        self.check_reply(&self.call(call).await?, &expected)
    }

    pub(super) async fn replay(&mut self, group: GroupName, only: Option<Number>) -> Checked {
        let expected = self.expected.replay(group, only) as u64;
        let letters = self.client.dead_letters(QUEUE, group);
        let call = async || match only {
            Some(job) => letters.replay(self.handles[&job].id()).await.map(u64::from),
            None => letters.replay_all().await,
        };
        self.check_reply(&self.call(call).await?, &expected)
    }

    pub(super) async fn purge(&mut self, group: GroupName, only: Option<Number>) -> Checked {
        let expected = self.expected.purge(group, only) as u64;
        let letters = self.client.dead_letters(QUEUE, group);
        let call = async || match only {
            Some(job) => letters.purge(self.handles[&job].id()).await.map(u64::from),
            None => letters.purge_all().await,
        };
        self.check_reply(&self.call(call).await?, &expected)
    }

    pub(super) async fn rewind(&mut self, group: GroupName, from: Option<Number>) -> Checked {
        let before = self.places();
        let time = from.and_then(|job| before.kept.get(&job)).copied().unwrap_or_default();
        let since = UNIX_EPOCH + Duration::from_millis(time);
        let reply = self.call(async || self.client.rewind(QUEUE, group, since).await).await;
        if !self.expected.group(group).jobs_that(State::is_running).is_empty() {
            let reply = reply.map_err(|error| error.kind());
            return Kind::Reply.unless_equal("the reply", &reply, &Err(ErrorKind::InUse));
        }
        // The kept entries can be read after the rewind: those that it reached are unread again, so none was freed.
        let mut reached = self.places().kept_since(time);
        reached.retain(|&job| !before.of(group, job).contains(&Place::Unread));
        let (first, runs_any) = (reply?, self.expected.rewind(group, &reached));
        self.check_reply(&(runs_any && first.is_none_or(|first| first < since)), &false)
    }

    pub(super) async fn set_paused(&mut self, group: GroupName, is_paused: bool) -> Checked {
        self.expected.group_mut(group).is_paused = is_paused;
        let client = &self.client;
        let call = async || {
            if is_paused {
                client.pause(QUEUE, group).await
            } else {
                client.resume(QUEUE, group).await
            }
        };
        Ok(self.call(call).await?)
    }

    pub(super) async fn set_limits(&mut self, group: GroupName, limits: Limits) -> Checked {
        self.expected.group_mut(group).set_limits(limits);
        let (stored, real) = (self.client.limits(QUEUE, group), rillwork::Limits::new());
        let real = limits.concurrency.map_or(real, |most| real.concurrency(most));
        let real = limits.per_key.map_or(real, |most| real.per_key_concurrency(most));
        let real = limits.per_tenant.map_or(real, |most| real.per_tenant_concurrency(most));
        let real = if limits.is_strict { real.strict_priority(HOUR) } else { real };
        let call = async || {
            if limits == Limits::default() {
                stored.clear_override().await
            } else {
                stored.set_override(real).await
            }
        };
        Ok(self.call(call).await?)
    }

    pub(super) async fn steer(
        &mut self,
        group: GroupName,
        name: TenantName,
        steering: Steering,
    ) -> Checked {
        self.expected.group_mut(group).steer(name, steering);
        let tenant = self.client.tenant(QUEUE, group, name);
        let call = async || match steering {
            Steering::Pause => tenant.pause().await,
            Steering::Resume => tenant.resume().await,
            Steering::Limit(Some(jobs)) => {
                tenant.set_limits(TenantLimits::new().concurrency(jobs).weight(jobs)).await
            }
            Steering::Limit(None) => tenant.clear_limits().await,
        };
        Ok(self.call(call).await?)
    }

    pub(super) async fn set_backlog_cap(&mut self, cap: Option<usize>) -> Checked {
        self.expected.backlog_cap = cap;
        let cap = cap.map(|cap| cap as u64);
        Ok(self.call(async || self.client.set_max_backlog(QUEUE, cap).await).await?)
    }

    pub(super) async fn set_dead_cap(&mut self, group: GroupName, cap: Option<usize>) -> Checked {
        self.expected.group_mut(group).set_dead_cap(cap);
        let (letters, cap) = (self.client.dead_letters(QUEUE, group), cap.map(|cap| cap as u64));
        Ok(self.call(async || letters.set_cap(cap).await).await?)
    }

    pub(super) async fn create_group(&mut self, group: GroupName) -> Checked {
        self.call(async || self.client.create_group(QUEUE, group).await).await?;
        if !self.consumers.contains_key(group) {
            self.expected.create_group(group, &self.places().kept_since(0));
            let consumer = self.call(async || self.worker(group).pull().await).await?;
            self.consumers.insert(group, consumer);
        }
        Ok(())
    }

    pub(super) async fn delete_group(&mut self, group: GroupName) -> Checked {
        for job in self.expected.group(group).jobs_that(State::is_running) {
            self.end(group, job, &Outcome::HandBack).await?;
        }
        self.settle().await?;
        self.consumers.remove(group).unwrap().close().await?;
        // Retries while the group is in use: a worker that gave up on leaving counts as alive until its lease ends.
        let wait = Wait::new(self.patience);
        loop {
            match self.call(async || self.client.delete_group(QUEUE, group).await).await {
                Ok(()) => break,
                Err(error) if error.kind() == ErrorKind::InUse => {
                    wait.pause("it has workers").await?;
                }
                Err(error)
                    if error.kind() == ErrorKind::UnknownGroup && self.has_repeated.get() =>
                {
                    break;
                }
                Err(error) => return Err(error.into()),
            }
        }
        self.expected.delete_group(group, &self.places().kept_since(0));
        Ok(())
    }

    pub(super) async fn make_primary(&mut self, group: GroupName) -> Checked {
        // Skips the step if a batch awaits a job that has ended without trace in this group. When that job is reported
        // would depend on when its entry is freed.
        if !self.setup.keeps_finished_jobs && !self.expected.traceless_in(group).is_empty() {
            return Ok(());
        }
        self.expected.make_primary(group);
        Ok(self.call(async || self.client.set_primary_group(QUEUE, group).await).await?)
    }

    pub(super) async fn free_unique(&mut self, key: &str) -> Checked {
        let freed = self.call(async || self.client.free_unique::<Item>(key).await).await?;
        let (holder, named) =
            (self.expected.holder_of(key), freed.map(|job| self.numbers[&job.id()]));
        self.expected.unique_keys.remove(key);
        // Redis may still name a job that has no more use for the key.
        holder.map_or(Ok(()), |holder| self.check_reply(&named, &Some(holder)))
    }

    pub(super) async fn move_there_and_back(&mut self) -> Checked {
        const ELSEWHERE: &str = "elsewhere";
        self.expected.move_there_and_back();
        self.call(async || self.client.move_queue(QUEUE, ELSEWHERE).await).await?;
        self.settle().await?;
        let back = self.call(async || self.client.move_queue(ELSEWHERE, QUEUE).await).await?;
        Kind::Reply.unless_equal("the jobs that are left", &back.left(), &0)?;
        Ok(self.call(async || self.client.delete_queue(ELSEWHERE).await).await?)
    }

    pub(super) async fn upgrade(&mut self) -> Checked {
        self.expected.is_in_format_1 = false;
        self.call(async || self.client.upgrade_queue(QUEUE).await).await?;
        let format = self.call(async || self.client.queue_format(QUEUE).await).await?;
        Kind::Reply.unless_equal("the format", &format, &2)
    }
}
