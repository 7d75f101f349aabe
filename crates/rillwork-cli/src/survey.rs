//! The library's survey of queues, narrowed to what the command line names.

use std::collections::VecDeque;

use futures_util::StreamExt;
use rillwork::{Client, ErrorKind, QueueInfo, Survey};

use crate::{
    failure::{Exit, Result},
    pages::Items,
    scope::{Queue, Scope, member},
};

/// For each queue, what was read of it, or `None` if it does not have the group that was named.
pub(crate) type Surveyed<T> = Survey<Option<T>>;

/// What was read of the queues that are in the scope.
pub(crate) fn take<T>(survey: &mut Surveyed<T>) -> impl Iterator<Item = T> + use<T> {
    survey.take_found().into_iter().filter_map(|(_, value)| value)
}

/// A survey of more rows than memory may hold.
pub(crate) struct Listing<T> {
    lists: VecDeque<(String, Items<T>)>,
    pub(crate) survey: Surveyed<Queue>,
}

impl<T> Listing<T> {
    pub(crate) async fn next(&mut self) -> Result<Option<T>> {
        while let Some((queue, items)) = self.lists.front_mut() {
            match items.next().await {
                Some(Ok(item)) => return Ok(Some(item)),
                Some(Err(error)) => self.survey.set_aside(queue, error)?,
                None => {}
            }
            self.lists.pop_front();
        }
        Ok(None)
    }
}

impl Scope {
    pub(crate) async fn survey<T>(
        &self,
        client: &Client,
        look: impl AsyncFn(Queue) -> rillwork::Result<T>,
    ) -> Result<Surveyed<T>> {
        let names = match &self.queues.queue {
            Some(queue) => vec![queue.clone()],
            None => client.queues().await?,
        };
        let look = &look;
        let read = |info: QueueInfo| async move {
            let mut groups = info.groups().to_vec();
            groups.retain(|group| self.group.as_ref().is_none_or(|wanted| wanted == group));
            if groups.is_empty() && self.group.is_some() {
                return Ok(None);
            }
            look(Queue { name: info.name().to_owned(), groups, info }).await.map(Some)
        };
        let survey = client.survey(&names, read).await?;
        self.check_names(client, &survey).await?;
        Ok(survey)
    }

    /// A name on the command line that matches nothing is a mistake, and not a damaged queue.
    async fn check_names<T>(&self, client: &Client, survey: &Surveyed<T>) -> Result {
        let is_empty = survey.found().iter().all(|(_, value)| value.is_none());
        match (&self.queues.queue, &self.group, survey.unreadable()) {
            (Some(_), _, [(_, error)])
                if matches!(error.kind(), ErrorKind::UnknownQueue | ErrorKind::InvalidInput) =>
            {
                Err(error.clone().into())
            }
            (Some(queue), Some(group), []) if is_empty => {
                member(queue, group, &client.groups(queue).await?)
            }
            (None, Some(group), []) if is_empty => {
                Err(Exit::NotFound.because(format!("no queue has a group {group:?}")))
            }
            _ => Ok(()),
        }
    }

    /// The items of one queue after another, which are fetched as they are read.
    pub(crate) async fn items<T: 'static>(
        &self,
        client: &Client,
        of: impl Fn(&Queue) -> Items<T>,
    ) -> Result<Listing<T>> {
        let mut survey = self.survey(client, async |queue| Ok(queue)).await?;
        let lists = take(&mut survey).map(|queue| (queue.name.clone(), of(&queue))).collect();
        Ok(Listing { lists, survey })
    }
}
