//! rillwork with a hundred kinds of job, and so a hundred queues, used in rotation.

use std::str;
use std::time::Duration;

use anyhow::{Result, bail};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use harness::{Payload, Queue, Tally};
use rillwork::{Client, Job, Worker};
use serde::{Deserialize, Serialize};

use crate::one_kind::{Count, unfinished, work};

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Numbered<const TENS: u8, const UNITS: u8>(Payload);

impl<const TENS: u8, const UNITS: u8> Job for Numbered<TENS, UNITS> {
    const KIND: &'static str = match str::from_utf8(&[b'k', b'0' + TENS, b'0' + UNITS]) {
        Ok(kind) => kind,
        Err(_) => panic!("digits are ASCII"),
    };
    type Output = ();
}

impl<const TENS: u8, const UNITS: u8> From<Numbered<TENS, UNITS>> for Payload {
    fn from(job: Numbered<TENS, UNITS>) -> Self {
        job.0
    }
}

/// One job type, in a form that can be chosen at run time.
#[derive(Clone, Copy)]
struct Kind {
    name: &'static str,
    register: fn(Worker, Count) -> Worker,
    enqueue: fn(&Client, Payload) -> BoxFuture<'static, rillwork::Result<()>>,
}

fn kind<const TENS: u8, const UNITS: u8>() -> Kind {
    Kind {
        name: Numbered::<TENS, UNITS>::KIND,
        register: |worker, count| worker.register::<Numbered<TENS, UNITS>>(count),
        enqueue: |client, job| {
            let enqueue = client.enqueue(Numbered::<TENS, UNITS>(job)).into_future();
            enqueue.map(|outcome| outcome.map(drop)).boxed()
        },
    }
}

fn hundred_kinds() -> Vec<Kind> {
    macro_rules! each_digit {
        ($function:ident $(, $tens:ident)?) => {
            [
                $function::<$($tens,)? 0>(), $function::<$($tens,)? 1>(),
                $function::<$($tens,)? 2>(), $function::<$($tens,)? 3>(),
                $function::<$($tens,)? 4>(), $function::<$($tens,)? 5>(),
                $function::<$($tens,)? 6>(), $function::<$($tens,)? 7>(),
                $function::<$($tens,)? 8>(), $function::<$($tens,)? 9>(),
            ]
        };
    }
    fn ten_kinds<const TENS: u8>() -> [Kind; 10] {
        each_digit!(kind, TENS)
    }
    each_digit!(ten_kinds).concat()
}

#[derive(Clone)]
pub(crate) struct HundredKinds {
    client: Client,
    kinds: Vec<Kind>,
}

impl Queue for HundredKinds {
    async fn connect(url: &str, _retries: bool) -> Result<Self> {
        Ok(Self { client: Client::connect(url).await?, kinds: hundred_kinds() })
    }

    async fn enqueue(&mut self, job: Payload) -> Result<()> {
        let kind = self.kinds[job.id() % self.kinds.len()];
        Ok((kind.enqueue)(&self.client, job).await?)
    }

    async fn enqueue_in(&mut self, _job: Payload, _delay: Duration) -> Result<()> {
        bail!("no scenario delays jobs of many kinds")
    }

    async fn enqueue_all(&mut self, _jobs: Vec<Payload>) -> Result<()> {
        bail!("no scenario enqueues many kinds in bulk")
    }

    /// Reading the queues one by one is as good as an atomic reading, since no job moves between them.
    async fn unfinished(&mut self) -> Result<usize> {
        let mut total = 0;
        for kind in &self.kinds {
            total += unfinished(&self.client, kind.name).await?;
        }
        Ok(total)
    }

    async fn work(url: String, concurrency: usize, tally: &'static Tally) -> Result<()> {
        let add = |worker, kind: Kind| (kind.register)(worker, Count(tally));
        work(&url, concurrency, |worker| hundred_kinds().into_iter().fold(worker, add)).await
    }
}
