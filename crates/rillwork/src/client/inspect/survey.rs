//! Reading many queues, of which some may be damaged or changing.

use futures_util::{StreamExt, stream};

use crate::{
    client::{Client, Stats},
    error::{Error, ErrorKind, Result},
    store::Layout,
};

const QUEUES_AT_ONCE: usize = 16;
/// A queue is read again only when one of its groups was deleted meanwhile.
const MOST_READINGS: usize = 5;
/// Stands in for the group on a queue that has none. It is not a valid name, so no settings made for a future group
/// affect the counts.
const NO_GROUP: &str = "(none)";

impl Client {
    /// A queue with its groups.
    #[doc(hidden)]
    pub async fn queue_info(&self, queue: &str) -> Result<QueueInfo> {
        Ok(QueueInfo { client: self.clone(), layout: self.layout(queue, None).await? })
    }

    /// Calls `read` for each of these queues, a few at a time. A queue that is damaged or missing is
    /// [set aside](Survey::set_aside), so that it does not hide the others. If one of a queue's groups is
    /// deleted while it is read, `read` is called again.
    ///
    /// ```no_run
    /// # async fn example(client: rillwork::Client) -> rillwork::Result<()> {
    /// let queues = client.queues().await?;
    /// let survey = client.survey(&queues, async |queue| queue.stats().await).await?;
    /// for (queue, groups) in survey.found() {
    ///     println!("{queue} has {} group(s)", groups.len());
    /// }
    /// for (queue, error) in survey.unreadable() {
    ///     println!("cannot read {queue}: {error}");
    /// }
    /// # Ok(()) }
    /// ```
    #[doc(hidden)]
    pub async fn survey<T, F>(
        &self,
        queues: &[String],
        read: impl Fn(QueueInfo) -> F,
    ) -> Result<Survey<T>>
    where
        F: Future<Output = Result<T>>,
    {
        // With a closure inside the stream, the compiler cannot tell that this future is `Send`.
        let readings: Vec<_> = queues.iter().map(|queue| self.read_queue(queue, &read)).collect();
        let mut readings = stream::iter(readings).buffered(QUEUES_AT_ONCE);
        let mut survey = Survey { found: Vec::new(), unreadable: Vec::new() };
        while let Some((queue, outcome)) = readings.next().await {
            match outcome {
                Ok(value) => survey.found.push((queue, value)),
                Err(error) => survey.set_aside(&queue, error)?,
            }
        }
        Ok(survey)
    }

    async fn read_queue<T, F>(
        &self,
        queue: &str,
        read: &impl Fn(QueueInfo) -> F,
    ) -> (String, Result<T>)
    where
        F: Future<Output = Result<T>>,
    {
        let mut readings = 0;
        loop {
            readings += 1;
            match async { read(self.queue_info(queue).await?).await }.await {
                Err(error)
                    if error.kind() == ErrorKind::UnknownGroup && readings < MOST_READINGS => {}
                outcome => return (queue.to_owned(), outcome),
            }
        }
    }
}

/// A queue with the groups that it had at one moment. Made by [`Client::queue_info`].
#[derive(Debug, Clone)]
pub struct QueueInfo {
    client: Client,
    layout: Layout,
}

impl QueueInfo {
    /// The queue's name.
    pub fn name(&self) -> &str {
        &self.layout.home.queue
    }

    /// Its groups, oldest first.
    pub fn groups(&self) -> &[String] {
        &self.layout.groups
    }

    /// The counts of each group. A queue with no group gives one item with no name, which is what
    /// its first group will find.
    pub async fn stats(&self) -> Result<Vec<(Option<String>, Stats)>> {
        if self.groups().is_empty() {
            return Ok(vec![(None, self.client.count(&self.layout, NO_GROUP).await?)]);
        }
        let mut all = Vec::new();
        for group in self.groups() {
            all.push((Some(group.clone()), self.client.count(&self.layout, group).await?));
        }
        Ok(all)
    }
}

/// What was read from many queues. Made by [`Client::survey`].
#[derive(Debug)]
pub struct Survey<T> {
    found: Vec<(String, T)>,
    unreadable: Vec<(String, Error)>,
}

impl<T> Survey<T> {
    /// Each queue that could be read, with what was read, in the order given.
    pub fn found(&self) -> &[(String, T)] {
        &self.found
    }

    /// Takes what was [found](Self::found) out of the survey.
    pub fn take_found(&mut self) -> Vec<(String, T)> {
        std::mem::take(&mut self.found)
    }

    /// Each queue that could not be read, with the reason.
    pub fn unreadable(&self) -> &[(String, Error)] {
        &self.unreadable
    }

    /// Notes a queue as [unreadable](Self::unreadable), for a caller that goes on reading after the
    /// survey. An error that is not about one queue is given back: Redis cannot be reached, or refuses
    /// the credentials.
    pub fn set_aside(&mut self, queue: &str, error: Error) -> Result<()> {
        if matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Auth | ErrorKind::Tls) {
            return Err(error);
        }
        self.unreadable.push((queue.to_owned(), error));
        Ok(())
    }
}
