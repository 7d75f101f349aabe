//! Jobs that a workflow starts and does not wait for: spawned children, and compensations.

use std::{fmt, pin::Pin};

use super::{
    book::Addition, launch::with_options, names::changed_sort, step::is_inside_step, wait::blame,
};
use crate::{
    client::{CallOptions, IntoNewJob, JobHandle, Role, option_setters},
    error::{Error, Result},
    handler::{Context, JobError, JobResult},
    job::{
        Family,
        journal::{Entry, Event, What},
    },
    store::Effect,
};

/// A job's compensations are enqueued in one script, which must stay short.
const MAX_COMPENSATIONS: usize = 1000;
const MAX_COMPENSATION_BYTES: usize = 8 << 20;

impl Context {
    /// Enqueues a job of any queue, once however often the handler runs, and gives its handle. It runs whatever
    /// becomes of this job. The builder takes the options of an enqueue, but a child cannot be unique.
    pub fn spawn<J: IntoNewJob + 'static>(&self, name: &str, job: J) -> Spawn<J> {
        Spawn { ctx: self.clone(), name: name.to_owned(), job, options: CallOptions::default() }
    }

    /// Stores a *compensation*: a job that undoes something, and is enqueued once if this job dies or is cancelled.
    ///
    /// It is enqueued after the children that this job was waiting for have ended.
    ///
    /// ```
    /// # #[derive(serde::Serialize, serde::Deserialize, rillwork::Job)] struct Release { order: u64 }
    /// # async fn reserve(order: u64) -> rillwork::JobResult { Ok(()) }
    /// # async fn example(ctx: rillwork::Context) -> rillwork::JobResult {
    /// ctx.on_abort("release", Release { order: 7 }).await?;
    /// ctx.step("reserve", reserve(7)).await?;
    /// # Ok(()) }
    /// ```
    ///
    /// Call it before the step that it undoes, since a worker may die between the two. So the compensation has to
    /// allow for a step that never happened. A job may have 1,000 of them, of 8 MiB in all.
    pub fn on_abort<J: IntoNewJob + 'static>(&self, name: &str, job: J) -> OnAbort<J> {
        OnAbort { ctx: self.clone(), name: name.to_owned(), job, options: CallOptions::default() }
    }
}

macro_rules! job_builder {
    ($(#[$doc:meta])* $builder:ident as $word:literal => $output:ty $(, uniqueness: #[$uniqueness:meta])?) => {
        $(#[$doc])*
        #[must_use = "nothing is stored until this is awaited"]
        pub struct $builder<J> {
            ctx: Context,
            name: String,
            job: J,
            options: CallOptions,
        }

        impl<J> $builder<J> {
            option_setters!($(#[$uniqueness])?);
        }

        impl<J: IntoNewJob + 'static> IntoFuture for $builder<J> {
            type Output = JobResult<$output>;
            type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

            fn into_future(self) -> Self::IntoFuture {
                Box::pin(async move {
                    let (ctx, name) = (self.ctx.clone(), self.name.clone());
                    let _busy = ctx.0.busy();
                    self.store().await.map_err(|error| {
                        blame(error.context(format_args!("{} {name:?}", $word))).unwrap_or_else(JobError::from)
                    })
                })
            }
        }

        impl<J> fmt::Debug for $builder<J> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($builder)).field("name", &self.name).finish_non_exhaustive()
            }
        }
    };
}

job_builder! {
    /// A child that is enqueued when this is awaited. Made by [`Context::spawn`].
    Spawn as "spawn" => JobHandle<J::Output>, uniqueness: #[doc(hidden)]
}

job_builder! {
    /// A compensation that is stored when this is awaited. Made by [`Context::on_abort`].
    OnAbort as "compensation" => ()
}

impl<J: IntoNewJob> Spawn<J> {
    async fn store(self) -> Result<JobHandle<J::Output>> {
        let Self { ctx, name, job, options } = self;
        let (attempt, client) = (&*ctx.0, ctx.client());
        attempt.join_workflow().await?;
        attempt.names().take_for_wait("spawn", &name)?;
        let (now, replay) = {
            let book = attempt.book();
            match book.journal.what(&name) {
                Some(What::Spawn { handle }) => {
                    return client.handle(&String::from_utf8_lossy(handle));
                }
                Some(other) => return Err(changed_sort(other, "spawn")),
                None => (attempt.now(&book), book.replay()),
            }
        };
        let (id, lineage) = (
            Family::of(ctx.id(), "spawn", &name, replay).child(0),
            attempt.lineage(now).to_bytes(),
        );
        let role = Role::Child { id, lineage: &lineage, awaited_by: None };
        let staged = client.stage(with_options(job, &options), role).await?;
        let entry =
            Entry::new(now, &name, Event::Spawned { handle: staged.address.to_string().into() });
        attempt.book().add(Addition::of(entry).with(Effect::Post(staged.row)));
        attempt.write_journal().await?;
        client.deliver_outbox(&attempt.scope.member.partition).await;
        Ok(JobHandle::new(client, staged.address))
    }
}

impl<J: IntoNewJob> OnAbort<J> {
    async fn store(self) -> Result<()> {
        let Self { ctx, name, job, options } = self;
        let attempt = &*ctx.0;
        if is_inside_step(attempt) {
            return Err(Error::invalid(
                "a step cannot arm it, since a replay skips the step; move it in front of the step",
            ));
        }
        attempt.join_workflow().await?;
        attempt.names().take_for_compensation(&name)?;
        let (now, replay) = {
            let book = attempt.book();
            // A compensation from an earlier replay was enqueued when that replay died, so it must be stored again.
            if book
                .journal
                .compensations
                .get(name.as_bytes())
                .is_some_and(|it| it.replay == book.replay())
            {
                return Ok(());
            }
            (attempt.now(&book), book.replay())
        };
        let (id, lineage) = (
            Family::of(ctx.id(), "abort", &name, replay).child(0),
            attempt.lineage(now).to_bytes(),
        );
        let role = Role::Compensation { id, lineage: &lineage };
        let staged = ctx.client().stage(with_options(job, &options), role).await?;
        {
            let book = &mut *attempt.book();
            let armed = || book.journal.compensations.values().filter(|it| it.replay == replay);
            let bytes = armed().map(|it| it.size as usize).sum::<usize>();
            if armed().count() >= MAX_COMPENSATIONS
                || (bytes > 0 && bytes + staged.row.size() > MAX_COMPENSATION_BYTES)
            {
                return Err(Error::invalid(format!(
                    "a job can have {MAX_COMPENSATIONS} compensations of {MAX_COMPENSATION_BYTES} bytes in all"
                )));
            }
            let (size, handle) =
                (u32::try_from(staged.row.size()).unwrap_or(u32::MAX), staged.address.to_string());
            let entry =
                Entry::new(now, &name, Event::Armed { replay, size, handle: handle.into() });
            book.add(Addition::of(entry).with(Effect::Arm(staged.row)));
        }
        attempt.write_journal().await
    }
}
