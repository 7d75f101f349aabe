//! Waiting for children.

use std::{collections::BTreeSet, fmt};

use async_trait::async_trait;
use serde::de::DeserializeOwned;

use super::{
    book::{Addition, Book},
    launch::{Launch, Wanted},
    names::changed_sort,
    suspending::Blocker,
    wait::{IntoPending, Pending, Waiting, impl_wait},
};
use crate::{
    client::{CallOptions, IntoNewJob, option_setters},
    error::{Error, ErrorKind, Result},
    handler::{Attempt, Context, JobError, JobResult},
    job::{
        Family, WaitKind, WaitingFor,
        journal::{Child, Entry, Event, MAX_CHILDREN, Report, What},
        payload,
    },
    store::Effect,
};

impl Context {
    /// Enqueues a job of any queue as a child, once, and waits for its output. The builder takes the options of an
    /// enqueue, but a child cannot be unique.
    ///
    /// ```
    /// # #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)]
    /// # #[job(output = u64)]
    /// # struct MakeInvoice { order: u64 }
    /// # async fn example(ctx: rillwork::Context) -> rillwork::JobResult {
    /// let invoice: u64 = ctx.call("invoice", MakeInvoice { order: 7 }).max_retries(3).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// A child that dies, expires or is cancelled gives a [permanent](JobError::permanent) error. If this job ends
    /// first, the child is cancelled.
    pub fn call<J: IntoNewJob + 'static>(&self, name: &str, job: J) -> Call<J> {
        Call {
            ctx: self.clone(),
            name: name.to_owned(),
            jobs: vec![job],
            options: CallOptions::default(),
        }
    }

    /// Like [`call`](Self::call) for many jobs, whose outputs it gives in the same order. The first child that fails
    /// ends the wait, unless you await their [`outcomes`](CallAll::outcomes).
    ///
    /// A job may have 250,000 children, and receive 64 MiB of outputs. It is resumed once for the whole call.
    pub fn call_all<J: IntoNewJob + 'static>(
        &self,
        name: &str,
        jobs: impl IntoIterator<Item = J>,
    ) -> CallAll<J> {
        let jobs = jobs.into_iter().take(MAX_CHILDREN + 1).collect();
        CallAll { ctx: self.clone(), name: name.to_owned(), jobs, options: CallOptions::default() }
    }
}

macro_rules! call_builder {
    ($(#[$doc:meta])* $builder:ident) => {
        $(#[$doc])*
        #[must_use = "no child is enqueued until this is awaited"]
        pub struct $builder<J> {
            ctx: Context,
            name: String,
            jobs: Vec<J>,
            options: CallOptions,
        }

        impl<J: IntoNewJob<Output: DeserializeOwned + Send> + 'static> $builder<J> {
            option_setters!(#[doc(hidden)]);

            fn pending<V: Send + 'static>(self, ends_at_failure: bool, finish: Finish<J::Output, V>) -> Pending<V> {
                let Self { ctx, name, jobs, options } = self;
                Pending::new(ctx, Calling { name, jobs, options, ends_at_failure, finish })
            }
        }

        impl<J> fmt::Debug for $builder<J> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($builder)).field("name", &self.name).finish_non_exhaustive()
            }
        }
    };
}

call_builder! {
    /// A child that is enqueued and waited for when this is awaited. Made by [`Context::call`].
    Call
}

call_builder! {
    /// Children that are enqueued and waited for when this is awaited. Made by [`Context::call_all`]. An option that is
    /// set here is for each of them.
    CallAll
}

impl<J: IntoNewJob<Output: DeserializeOwned + Send> + 'static> IntoPending for Call<J> {
    type Value = J::Output;

    fn into_pending(self) -> Pending<J::Output> {
        self.pending(true, |outcomes| match <[_; 1]>::try_from(outcomes) {
            Ok([only]) => only,
            Err(all) => {
                let message = format!(
                    "the job has stored {} children under this name; use a new name",
                    all.len()
                );
                Err(Error::new(ErrorKind::Decode, message))
            }
        })
    }
}

impl_wait!([J: IntoNewJob<Output: DeserializeOwned + Send> + 'static] Call<J> => J::Output);

impl<J: IntoNewJob<Output: DeserializeOwned + Send> + 'static> CallAll<J> {
    /// Waits for all of the children whatever becomes of them, and gives a result for each. The error's kind is that of
    /// [`JobHandle::result`](crate::JobHandle::result).
    pub fn outcomes(self) -> CallOutcomes<J::Output> {
        CallOutcomes(self.pending(false, Ok))
    }
}

impl<J: IntoNewJob<Output: DeserializeOwned + Send> + 'static> IntoPending for CallAll<J> {
    type Value = Vec<J::Output>;

    fn into_pending(self) -> Pending<Self::Value> {
        self.pending(true, |outcomes| outcomes.into_iter().collect())
    }
}

impl_wait!([J: IntoNewJob<Output: DeserializeOwned + Send> + 'static] CallAll<J> => Vec<J::Output>);

/// A wait for what becomes of each child. Made by [`CallAll::outcomes`].
#[derive(Debug)]
#[must_use = "no child is enqueued until this is awaited"]
pub struct CallOutcomes<T>(Pending<Vec<Result<T>>>);

impl<T> IntoPending for CallOutcomes<T> {
    type Value = Vec<Result<T>>;

    fn into_pending(self) -> Pending<Self::Value> {
        self.0
    }
}

impl_wait!([T: Send + 'static] CallOutcomes<T> => Vec<Result<T>>);

type Finish<T, V> = fn(Vec<Result<T>>) -> Result<V>;

struct Calling<J: IntoNewJob, V> {
    name: String,
    jobs: Vec<J>,
    options: CallOptions,
    ends_at_failure: bool,
    finish: Finish<J::Output, V>,
}

impl<J: IntoNewJob, V> Calling<J, V> {
    fn slots<'a>(&self, book: &'a Book) -> &'a [Option<Child>] {
        match book.journal.what(&self.name) {
            Some(What::Call(call)) => &call.children,
            _ => &[],
        }
    }

    fn children<'a>(
        &self,
        book: &'a Book,
    ) -> impl Iterator<Item = (&'a Child, Option<&'a Report>)> + use<'a, J, V> {
        self.slots(book).iter().flatten().map(|child| (child, book.journal.report_of(child)))
    }

    /// Whether a child from an earlier replay is still being cancelled. No child is started meanwhile, since that one
    /// may yet succeed.
    fn is_held_up(&self, book: &Book) -> bool {
        let replay = book.replay();
        replay > 0
            && self.children(book).any(|(child, report)| child.replay < replay && report.is_none())
    }

    /// The positions that need a child, or `None` if no child is to be started now.
    fn wanted(&self, book: &Book) -> Result<Option<Wanted>> {
        let given = self.jobs.len();
        let slots = match book.journal.what(&self.name) {
            Some(What::Call(call)) => &call.children,
            Some(other) => return Err(changed_sort(other, "call")),
            None if book.journal.children + given > MAX_CHILDREN => {
                return Err(Error::invalid(format!(
                    "a job can have {MAX_CHILDREN} children, and this call would pass that; give each child a share of \
                     the work to fan out itself"
                )));
            }
            None => return Ok(Some((0..).zip(vec![None; given]).collect())),
        };
        let has_failed_before = |child: &Child| {
            child.replay < book.replay()
                && !book.journal.report_of(child).is_some_and(Report::is_success)
        };
        let wanted =
            (0..).zip(slots).filter(|(_, slot)| slot.as_ref().is_none_or(has_failed_before));
        let wanted: Vec<_> = wanted.map(|(position, slot)| (position, slot.clone())).collect();
        if wanted.is_empty() || self.is_held_up(book) {
            return Ok(None);
        }
        if given != slots.len() {
            let message = format!(
                "it had {} jobs before, and has {given} now; make the list in a step",
                slots.len()
            );
            return Err(Error::new(ErrorKind::Decode, message));
        }
        Ok(Some(wanted))
    }

    /// The failure that ends the wait. It is the one reported first, so that every attempt sees the same.
    fn failure<'a>(&self, book: &'a Book) -> Option<(usize, &'a Child, &'a Report)> {
        let children = self.children(book).enumerate().filter(|_| self.ends_at_failure);
        let reported =
            children.filter_map(|(position, (child, report))| Some((position, child, report?)));
        reported
            .filter(|(.., report)| !report.is_success())
            .min_by_key(|(.., report)| report.mail_offset)
    }

    /// The tokens of the families in which a child has not reported yet.
    fn tokens(&self, attempt: &Attempt, book: &Book) -> Vec<String> {
        let out = self.children(book).filter(|(_, report)| report.is_none());
        let replays: BTreeSet<_> = out.map(|(child, _)| child.replay).collect();
        replays
            .into_iter()
            .map(|replay| Family::of(attempt.job.id, "call", &self.name, replay).token())
            .collect()
    }

    fn label_of(&self, position: usize, book: &Book) -> String {
        match self.slots(book).len() {
            1 => format!("call {:?}", self.name),
            all => format!("call {:?}, child {} of {all}", self.name, position + 1),
        }
    }
}

#[async_trait]
impl<J: IntoNewJob<Output: DeserializeOwned + Send>, V> Waiting<V> for Calling<J, V> {
    fn label(&self) -> String {
        format!("call {:?}", self.name)
    }

    async fn open(&mut self, attempt: &Attempt) -> Result<()> {
        attempt.names().take_for_wait("call", &self.name)?;
        let Some(wanted) = self.wanted(&attempt.book())? else { return Ok(()) };
        let total = self.jobs.len();
        let launch = Launch::new(attempt, &self.name, total);
        let additions = launch.start(std::mem::take(&mut self.jobs), &self.options, wanted).await?;
        let book = &mut *attempt.book();
        // Another call may have started its children meanwhile.
        if book.journal.what(&self.name).is_none() && book.journal.children + total > MAX_CHILDREN {
            return Err(Error::invalid(format!("a job can have {MAX_CHILDREN} children")));
        }
        for addition in additions {
            book.add(addition);
        }
        Ok(())
    }

    fn over_at(&self, book: &Book) -> Option<u64> {
        if self.is_held_up(book) {
            return None;
        }
        let failed_at = self.failure(book).map(|(.., report)| report.at);
        failed_at.or_else(|| {
            self.children(book).try_fold(0, |last, (_, report)| Some(report?.at.max(last)))
        })
    }

    fn add_blockers(&self, attempt: &Attempt, book: &Book, blockers: &mut Vec<Blocker>) {
        let sign = if self.ends_at_failure && !self.is_held_up(book) { "!" } else { "*" };
        let tokens = self.tokens(attempt, book).iter().flat_map(|token| [sign, token]).collect();
        let waiting_for = WaitingFor { kind: WaitKind::Call, name: self.name.clone(), until: None };
        blockers.push(Blocker { waiting_for, tokens });
    }

    fn take(self: Box<Self>, attempt: &Attempt, book: &mut Book) -> JobResult<V> {
        if let Some((position, child, report)) = self.failure(book)
            && let Err(error) = report.output(child.id)
        {
            return Err(JobError::permanent(error.context(self.label_of(position, book))));
        }
        let mut outcomes = Vec::with_capacity(self.slots(book).len());
        for (position, (child, report)) in self.children(book).enumerate() {
            let in_call = |error: Error| error.context(self.label_of(position, book));
            outcomes.extend(match report.map(|report| report.output(child.id)) {
                Some(Ok(output)) => {
                    let output = attempt.scope.client.codecs().plain_output::<J::Output>(output);
                    let output = output.map_err(|error| attempt.cannot_read(in_call(error)))?;
                    let value = payload::decode_output(&output.bytes)
                        .map_err(|error| in_call(output.without_quotes(error)))?;
                    Some(Ok(value))
                }
                Some(Err(error)) => Some(Err(in_call(error))),
                None => None,
            });
        }
        Ok((self.finish)(outcomes).map_err(|error| error.context(self.label()))?)
    }

    fn withdraw(&self, attempt: &Attempt, book: &Book, to: &mut Addition) {
        to.entries.push(Entry::new(attempt.now(book), &self.name, Event::Withdrawn));
        to.effects.extend(self.tokens(attempt, book).into_iter().map(Effect::Withdraw));
    }
}
