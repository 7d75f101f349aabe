//! Decides when a handler has nothing left to do but wait.

use std::{
    future::poll_fn,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{self, Poll, Wake, Waker},
};

use futures_util::future::BoxFuture;
use slab::Slab;

use crate::{
    error::{Error, ErrorKind},
    handler::{Attempt, Interrupt, JobError, Outcome, job_error::Cause, outcome_of},
    job::WaitingFor,
    store::{NEVER, Suspension},
};

/// A wait that is not over.
#[derive(Clone)]
pub(super) struct Blocker {
    pub(super) waiting_for: WaitingFor,
    /// The signal or the children that end this wait, in the notation of `store/workflow/suspending.lua`.
    pub(super) tokens: String,
}

#[derive(Default)]
pub(super) struct Activity {
    /// The steps that are running, and the calls of the context that are under way.
    busy: usize,
    blocked: Slab<Vec<Blocker>>,
    /// Trouble with Redis in a wait. It fails the attempt, since the handler could take it for the wait's own result.
    trouble: Option<Error>,
}

impl Activity {
    fn is_idle(&self) -> bool {
        self.busy == 0 && !self.blocked.is_empty()
    }
}

/// Keeps the handler from being suspended.
pub(in crate::handler) struct Busy<'a>(&'a Attempt);

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        self.0.change_activity(|activity| activity.busy -= 1);
    }
}

struct Blocked<'a>(&'a Attempt, usize);

impl Drop for Blocked<'_> {
    fn drop(&mut self) {
        self.0.workflow().activity.lock().blocked.try_remove(self.1);
    }
}

impl Attempt {
    pub(in crate::handler) fn busy(&self) -> Busy<'_> {
        self.workflow().activity.lock().busy += 1;
        Busy(self)
    }

    fn change_activity<T>(&self, change: impl FnOnce(&mut Activity) -> T) -> T {
        let activity = &mut *self.workflow().activity.lock();
        let result = change(activity);
        if !activity.blocked.is_empty() {
            self.has_blocked.notify_one();
        }
        result
    }

    /// Stays pending for as long as the handler lives. Only a task that the handler has left behind gets the error.
    pub(super) async fn block(&self, blockers: Vec<Blocker>, busy: Busy<'_>) -> JobError {
        let _blocked = Blocked(self, self.workflow().activity.lock().blocked.insert(blockers));
        drop(busy);
        self.reached(Interrupt::Stop).await;
        tokio::task::yield_now().await;
        Error::new(ErrorKind::LeaseLost, "the attempt is over").into()
    }

    /// Fails the attempt once its steps have ended.
    pub(super) async fn give_up(&self, error: Error, busy: Busy<'_>) -> JobError {
        self.change_activity(|activity| activity.trouble = Some(error));
        self.block(Vec::new(), busy).await
    }

    /// Hides the error for an [unreadable](Attempt::cannot_read) value from the handler, which could take it for the
    /// step's or the wait's own result, and ends the attempt instead. Any other error is given back, and so is this
    /// one where the handler cannot be suspended.
    pub(super) async fn stop_at(&self, error: JobError, busy: Busy<'_>) -> JobError {
        match error.0 {
            Cause::Unreadable(error) if self.check_may_suspend().is_ok() => {
                self.give_up(error, busy).await
            }
            _ => error,
        }
    }

    fn is_idle(&self) -> bool {
        self.workflow.get().is_some_and(|workflow| workflow.activity.lock().is_idle())
    }

    /// Waits until the handler only waits. If steps are still running beside a call, it writes the journal meanwhile,
    /// so that the call's children start.
    async fn until_idle(&self) {
        while !self.is_idle() {
            self.has_blocked.notified().await;
            if !self.is_idle() && self.book().has_jobs_to_start() {
                // A write that fails is sent again with the next.
                let _ = Box::pin(self.write_journal()).await;
            }
        }
    }

    async fn suspension(&self) -> Result<Suspension, Error> {
        let (blockers, trouble) = {
            let activity = &mut *self.workflow().activity.lock();
            let blockers =
                activity.blocked.iter().flat_map(|(_, blockers)| blockers.iter().cloned());
            (blockers.collect::<Vec<_>>(), activity.trouble.take())
        };
        trouble.map_or(Ok(()), Err)?;
        while !self.book().fits_one_write() {
            self.write_journal().await?;
        }
        let book = &mut *self.book();
        Ok(Suspension {
            due: blockers.iter().filter_map(|it| it.waiting_for.until).min().unwrap_or(NEVER),
            awaits: blockers.iter().map(|it| &*it.tokens).collect(),
            mail_seen: book.journal.mail_length,
            waits: blockers.into_iter().map(|it| it.waiting_for).collect(),
            write: book.take_write(),
        })
    }
}

struct WakeFlag(AtomicBool);

impl Wake for WakeFlag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// Runs a handler to its outcome, or until it only waits.
///
/// Every handler that awaits anything has this future, so the calls that only a workflow makes are boxed.
pub(in crate::handler) async fn until_suspended(
    mut handler: BoxFuture<'_, Outcome>,
    attempt: &Attempt,
) -> Outcome {
    loop {
        tokio::select! {
            biased;
            outcome = &mut handler => return outcome,
            () = attempt.until_idle() => {}
        }
        // The handler looks idle, but another branch of it may only have yielded, as `join_all` and Tokio's budget
        // make them do. So poll it again, and see whether it wakes itself. Tokio defers such wakes until the task has
        // returned, and may run this task again before it has made them all, hence the two yields.
        let woken = Arc::new(WakeFlag(false.into()));
        let waker = Waker::from(Arc::clone(&woken));
        let poll = |_: &mut task::Context<'_>| {
            Poll::Ready(handler.as_mut().poll(&mut task::Context::from_waker(&waker)))
        };
        if let Poll::Ready(outcome) = poll_fn(poll).await {
            return outcome;
        }
        tokio::task::yield_now().await;
        tokio::task::yield_now().await;
        if !woken.0.load(SeqCst) && attempt.is_idle() {
            return match Box::pin(attempt.suspension()).await {
                Ok(suspension) => Outcome::Suspended(Box::new(suspension)),
                Err(error) => outcome_of(Err(error.into()), attempt),
            };
        }
    }
}
