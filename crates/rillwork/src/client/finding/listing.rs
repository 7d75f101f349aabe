//! Filling a page of a selection.

use std::{collections::HashSet, ops::Deref};

use tokio::time::Instant;

use super::{
    FoundJob, JobCursor, Jobs,
    walk::{PIECE, Shards},
};
use crate::{
    client::{Boxed, inspect::Window},
    error::Result,
    job::time::MAX_DELAY,
    store::Partition,
};

/// A page ends once its payloads have about this size.
const PAGE_BYTES: usize = 16 << 20;

/// How far a scan or an action has got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ScanProgress {
    pub(super) scanned: u64,
    pub(super) found: u64,
    pub(super) unreadable: u64,
}

impl ScanProgress {
    /// How many jobs it has looked at, on earlier pages too. Compare that with [`Jobs::estimate`].
    pub fn scanned(&self) -> u64 {
        self.scanned
    }

    /// How many jobs are on the page, or have been changed by the action.
    pub fn found(&self) -> u64 {
        self.found
    }

    /// How many jobs it has left out, since they would have to be searched for [text](Jobs::containing) and the
    /// client's [codecs](crate::Codec) cannot read their payloads.
    pub fn unreadable(&self) -> u64 {
        self.unreadable
    }
}

/// Part of a selection of [`Jobs`], usable as a slice. Large payloads can make it shorter than its limit, so go by
/// [`next`](Self::next) to find the end.
#[derive(Debug, Clone, Default)]
pub struct JobPage {
    jobs: Vec<FoundJob>,
    next: Option<JobCursor>,
    progress: ScanProgress,
    bytes: usize,
}

impl JobPage {
    /// Where the next page starts, unless the selection is known to end here.
    pub fn next(&self) -> Option<JobCursor> {
        self.next.clone()
    }

    /// How far the scan has got.
    pub fn progress(&self) -> ScanProgress {
        self.progress
    }
}

/// What has become of an attempt to add a piece to a page.
enum Added {
    /// The piece was added. This has the cursor of the shard's next piece, if there is one.
    Piece(Option<String>),
    /// The next job has more rows, one for each group, than the page has room for.
    Nothing,
}

impl Jobs {
    /// About how many jobs a scan has to look at, which is quick to count. With a tag, it is about how many jobs have
    /// the tag.
    pub async fn estimate(&self) -> Result<u64> {
        let whole = self.clone().after(None);
        let (mut shards, query, mut total) = (Shards::of(&whole).await?, self.query(), 0);
        while let Some((_, partition)) = shards.next().await? {
            total += self.client.store().size_of(partition, &query).await?;
        }
        Ok(total)
    }

    async fn page(&self) -> Result<JobPage> {
        let limit = self.limit.unwrap_or(Window::FIRST.limit);
        Window { limit, after: None }.rows()?;
        let deadline = Instant::now() + self.within.unwrap_or(MAX_DELAY).min(MAX_DELAY);
        let is_over = |page: &JobPage| {
            page.len() >= limit || page.bytes >= PAGE_BYTES || Instant::now() >= deadline
        };
        let (mut shards, mut page) = (Shards::of(self).await?, JobPage::default());
        page.progress.scanned = self.after.as_ref().map_or(0, |after| after.scanned);
        while let Some((_, partition)) = shards.next().await? {
            let (queue, shard) = (partition.queue.to_string(), partition.shard);
            let resumed = self.after.as_ref().filter(|at| at.queue == queue && at.shard == shard);
            let mut within = resumed.and_then(|after| after.within.clone());
            loop {
                let added = self.add_piece(&mut page, limit, partition, within.as_deref()).await?;
                self.tell(page.progress);
                let goes_on = match added {
                    Added::Piece(None) => break,
                    Added::Piece(next) => {
                        within = next;
                        !is_over(&page)
                    }
                    Added::Nothing => false,
                };
                if !goes_on {
                    let (search, scanned) = (self.search_mark(), page.progress.scanned);
                    page.next = Some(JobCursor { search, queue, shard, scanned, within });
                    return Ok(page);
                }
            }
            if is_over(&page) {
                page.next = shards.cursor_after(page.progress.scanned);
                break;
            }
        }
        Ok(page)
    }

    /// Adds the next piece's matches to the page. Only the end of a piece has a cursor, so if the page would fill
    /// part-way through, a shorter piece is fetched instead.
    async fn add_piece(
        &self,
        page: &mut JobPage,
        limit: usize,
        partition: &Partition,
        cursor: Option<&str>,
    ) -> Result<Added> {
        let (query, room) = (self.query(), limit - page.len());
        let mut most = if self.filter.is_all_in_redis() { room.min(PIECE) } else { PIECE };
        loop {
            let (jobs, next) = self.piece(partition, &query, cursor, most).await?;
            // A job that moves on while the page is filled can come again.
            let mut seen: HashSet<_> = page.iter().map(|job| (job.id(), job.group())).collect();
            let verdicts = jobs.iter().map(|job| {
                Some(self.filter.accepts(job).ok()? && seen.insert((job.id(), job.group())))
            });
            let verdicts: Vec<_> = verdicts.collect();
            let mut wanted = (0..jobs.len()).filter(|&at| verdicts[at] == Some(true));
            match wanted.nth(room) {
                Some(first_too_many) if jobs.len() <= most => most = first_too_many,
                Some(_) if !page.is_empty() => return Ok(Added::Nothing),
                _ => {
                    for (job, verdict) in jobs.into_iter().zip(verdicts) {
                        page.progress.scanned += 1;
                        page.progress.unreadable += u64::from(verdict.is_none());
                        if verdict == Some(true) {
                            page.progress.found += 1;
                            page.bytes += job.envelope().size();
                            page.jobs.push(job);
                        }
                    }
                    return Ok(Added::Piece(next));
                }
            }
        }
    }
}

impl IntoFuture for Jobs {
    type Output = Result<JobPage>;
    type IntoFuture = Boxed<'static, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move { self.page().await })
    }
}

impl Deref for JobPage {
    type Target = [FoundJob];

    fn deref(&self) -> &[FoundJob] {
        &self.jobs
    }
}

impl IntoIterator for JobPage {
    type Item = FoundJob;
    type IntoIter = std::vec::IntoIter<FoundJob>;

    fn into_iter(self) -> Self::IntoIter {
        self.jobs.into_iter()
    }
}

impl<'a> IntoIterator for &'a JobPage {
    type Item = &'a FoundJob;
    type IntoIter = std::slice::Iter<'a, FoundJob>;

    fn into_iter(self) -> Self::IntoIter {
        self.jobs.iter()
    }
}
