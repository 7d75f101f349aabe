//! Looking after the children of workflows: cancelling those that are no longer wanted, and finding those whose
//! reports have been lost. See `tend.lua`.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;

use crate::{
    error::Result,
    job::journal::Report,
    store::{Address, Lane, Partition, Store, delivery::wait_from, on, script::script},
};

const CHILDREN_PER_CALL: usize = 250;
/// How far a child is followed from queue to queue.
const MOST_MOVES: u8 = 8;
/// A client that has cancelled a job sees to about 10,000 children, and leaves the rest to the workers.
const MOST_TURNS_OF_A_CLIENT: usize = 40;

pub(crate) struct Tended {
    /// When another call is of use.
    pub(crate) next: Option<Duration>,
    is_next_urgent: bool,
    /// The partitions on which cancelled children have children of their own.
    nested: Vec<Arc<Partition>>,
}

struct Probe {
    /// As `probe.lua` takes it.
    action: &'static str,
    parent: Bytes,
    child: Address,
    /// The partition in whose outbox the child may still be.
    source: Arc<Partition>,
    moves: u8,
}

#[derive(Default)]
struct Findings {
    /// Of the children to retire, those that are done or running after all.
    alive: Vec<Address>,
    nested: Vec<Arc<Partition>>,
}

impl Store {
    /// Checks a bounded number of the children whose parents are on this partition.
    pub(crate) async fn tend(&self, partition: &Partition, only_urgent: bool) -> Result<Tended> {
        let store = self.on_one_primary();
        let mut reply =
            store.eval(on(script!("workflow/tend"), partition).arg(only_urgent)).await?;
        let (next, is_next_urgent) = (wait_from(reply.number()?), reply.flag()?);
        let (has_outbox_rows, source) = (reply.flag()?, Arc::new(partition.clone()));
        let probes = reply.rows(|mut row| {
            let (action, parent) = (if row.flag()? { "cancel" } else { "look" }, row.bytes()?);
            let child = self.parse_address(&row.text()?)?;
            Ok(Probe { action, parent, child, source: Arc::clone(&source), moves: 0 })
        })?;
        let nested = store.probe(partition, probes).await?.nested;
        if has_outbox_rows {
            self.relay(partition).await?;
        }
        Ok(Tended { next, is_next_urgent, nested })
    }

    /// Cancels the children of the workflows that have just ended here, in up to `turns` calls of `tend`.
    pub(in crate::store) async fn wind_up_in(&self, first: &Partition, turns: usize) -> Result<()> {
        let mut left = vec![Arc::new(first.clone())];
        for _ in 0..turns {
            let Some(partition) = left.pop() else { break };
            let Tended { is_next_urgent, nested, .. } = self.tend(&partition, true).await?;
            for more in is_next_urgent.then_some(partition).into_iter().chain(nested) {
                if !left.contains(&more) {
                    left.push(more);
                }
            }
        }
        Ok(())
    }

    /// The same for a client that has ended jobs, since their queue may have no worker.
    pub(crate) async fn wind_up(&self, partition: &Partition) {
        if let Err(error) = self.wind_up_in(partition, MOST_TURNS_OF_A_CLIENT).await {
            tracing::warn!(%error, "a job's children will be cancelled by a worker of its queue");
        }
    }

    /// Removes the dead letters of children that their parent is about to run anew. Gives the children that need not
    /// run anew, since somebody has replayed them meanwhile.
    pub(crate) async fn retire(
        &self,
        parents: &Arc<Partition>,
        children: Vec<Address>,
    ) -> Result<Vec<Address>> {
        let probe = |child| {
            let source = Arc::clone(parents);
            Probe { action: "retire", parent: Bytes::new(), child, source, moves: 0 }
        };
        Ok(self.probe(parents, children.into_iter().map(probe).collect()).await?.alive)
    }

    /// Asks each child's partition how the child stands. A partition that fails stops no other.
    async fn probe(&self, parents: &Partition, mut left: Vec<Probe>) -> Result<Findings> {
        let (mut findings, mut outcome) = (Findings::default(), Ok(()));
        while let Some(first) = left.first() {
            let route = (Arc::clone(&first.source), Arc::clone(&first.child.partition));
            let is_alike =
                |each: &mut Probe| (&each.source, &each.child.partition) == (&route.0, &route.1);
            let some = left.extract_if(.., is_alike).take(CHILDREN_PER_CALL).collect();
            match self.probe_at(parents, (&route.0, &route.1), some, &mut findings).await {
                Ok(again) => left.extend(again),
                Err(error) => outcome = Err(error),
            }
        }
        outcome.map(|()| findings)
    }

    /// Gives the probes that have yet to be made, here or where their children have moved.
    async fn probe_at(
        &self,
        parents: &Partition,
        (source, target): (&Partition, &Arc<Partition>),
        probes: Vec<Probe>,
        findings: &mut Findings,
    ) -> Result<Vec<Probe>> {
        // A child that is still on its way would be taken for lost.
        self.relay_towards(source, target).await?;
        let mut command = on(script!("workflow/probe"), target);
        for Probe { child: Address { local, .. }, action, .. } in &probes {
            let lane = Lane::first_of(local.priority).number();
            command = command.arg(local.id).arg(lane).arg(*action);
        }
        let mut reply = self.eval(command).await?;
        findings.nested.extend(reply.flag()?.then(|| Arc::clone(target)));
        let has_cancelled = probes.iter().any(|probe| probe.action == "cancel");
        let (mut answers, mut again, mut reports) = (reply.list()?, Vec::new(), Vec::new());
        for probe in probes {
            let Some(answer) = answers.next() else {
                again.push(probe);
                continue;
            };
            let answer = answer.bytes()?;
            match answer.split_first() {
                Some((b'>', handle)) if probe.moves < MOST_MOVES => {
                    let child = self.parse_address(&String::from_utf8_lossy(handle))?;
                    let (source, moves) = (Arc::clone(target), probe.moves + 1);
                    again.push(Probe { child, source, moves, ..probe });
                }
                None | Some((&Report::DONE, _)) if probe.action == "retire" => {
                    findings.alive.push(probe.child);
                }
                Some(_) if probe.action != "retire" => {
                    reports.extend([probe.parent, probe.child.local.id.to_string().into(), answer]);
                }
                _ => {}
            }
        }
        if has_cancelled {
            self.report_to_batches(target).await;
        }
        if !reports.is_empty() {
            // The child's own report may only be late, so it is delivered first.
            self.relay_towards(target, parents).await?;
            if self.eval(on(script!("workflow/report"), parents).args(reports)).await?.flag()? {
                self.relay(parents).await?;
            }
        }
        Ok(again)
    }
}
