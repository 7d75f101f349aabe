//! Registers the group on a queue, again whenever Redis has lost it or the queue has gained shards.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::future::join_all;
use tokio::sync::Notify;

use super::{Service, serve, start_source, start_team};
use crate::{
    error::{Error, Result},
    store::{Control, Layout, Member, Partition, Plan},
    worker::{registry::Queue, share::Share, shared::Shared, source::Source, team::Team},
};

pub(super) async fn start(shared: &Arc<Shared>) -> Result<()> {
    let queues = shared.registry.queues.iter();
    let members: Vec<_> = queues.map(|(name, queue)| Membership::new(name, queue)).collect();
    // All at once, so that the first blocking read covers every queue.
    let layouts = join_all(members.iter().map(|member| member.declare(shared))).await;
    for (mut member, layout) in members.into_iter().zip(layouts) {
        match layout {
            Ok(layout) => member.adopt(shared, layout),
            Err(error) if error.is_transient() => member.redeclare.notify_one(),
            Err(error) => return Err(error),
        }
        tokio::spawn(serve(shared, member));
    }
    Ok(())
}

struct Membership {
    queue: &'static str,
    plan: Plan,
    limits: Option<String>,
    share: Arc<Share>,
    layout: Option<Arc<Layout>>,
    sources: Vec<Arc<Source>>,
    redeclare: Arc<Notify>,
}

impl Membership {
    fn new(name: &'static str, queue: &Queue) -> Self {
        Self {
            queue: name,
            plan: queue.plan.clone(),
            limits: queue.limits.clone(),
            share: Arc::clone(&queue.share),
            layout: None,
            sources: Vec::new(),
            redeclare: Arc::default(),
        }
    }

    async fn declare(&self, shared: &Shared) -> Result<Arc<Layout>> {
        let (store, queue, group) = (&shared.store, self.queue, &shared.settings.group);
        let declared = async {
            let layout =
                store.declare(queue, &self.plan, Some(group), self.layout.as_deref()).await?;
            if let Some(limits) = &self.limits {
                // A worker that started later may have replaced them.
                let change =
                    if self.layout.is_none() { Control::Declare } else { Control::Restore };
                store.control(&layout.home, group, &[change(limits.clone())]).await?;
            }
            Ok::<_, Error>(layout)
        };
        declared.await.map_err(|error| error.context(format_args!("queue {queue:?}")))
    }

    fn adopt(&mut self, shared: &Arc<Shared>, layout: Arc<Layout>) {
        for partition in &layout.partitions {
            let known = self
                .sources
                .iter()
                .find(|source| *source.member().partition == *partition)
                .cloned();
            let source = known.unwrap_or_else(|| self.add_source(shared, partition));
            source.layout_version.store(layout.version(), Relaxed);
            source.declared.store(true, Relaxed);
            source.bells.beat.notify_one();
        }
        self.share.shards.store(layout.partitions.len(), Relaxed);
        if self.layout.replace(layout).is_none() {
            shared.undeclared_queues.fetch_sub(1, Relaxed);
        }
    }

    fn add_source(&mut self, shared: &Arc<Shared>, partition: &Partition) -> Arc<Source> {
        let slot = if shared.store.endpoint().is_cluster() { partition.slot } else { 0 };
        let team = shared.teams().into_iter().find(|team| team.slot == slot).unwrap_or_else(|| {
            let team = Arc::new(Team::new(slot));
            shared.teams.write().push(Arc::clone(&team));
            start_team(shared, &team);
            team
        });
        let member = Member::new(partition.clone(), &shared.settings.group, &shared.consumer);
        let (share, bells) = (Arc::clone(&self.share), Arc::clone(&team.bells));
        let limits = self.limits.clone().filter(|limits| !limits.is_empty());
        let redeclare = Arc::clone(&self.redeclare);
        let source = Arc::new(Source::new(shared, member, share, limits, bells, redeclare));
        team.add(Arc::clone(&source));
        self.sources.push(Arc::clone(&source));
        start_source(shared, &source);
        shared.sources_changed.notify_one();
        source
    }
}

impl Service for Membership {
    const PURPOSE: &'static str = "join its group";

    async fn wait(&mut self, _: &Arc<Shared>) {
        // A fault that declaring does not mend must not cause a tight loop.
        tokio::time::sleep(Duration::from_millis(100)).await;
        self.redeclare.notified().await;
    }

    async fn tick(&mut self, shared: &Arc<Shared>) -> Result<()> {
        let layout = self.declare(shared).await?;
        self.adopt(shared, layout);
        Ok(())
    }
}
