//! Looking at many queues, of which some may be damaged.

use std::collections::VecDeque;

use futures_util::{StreamExt, stream};
use rillwork::{Client, ErrorKind};

use crate::{
    failure::{Exit, Result},
    pages::Items,
    scope::{Queue, Scope, member},
};

const QUEUES_AT_ONCE: usize = 16;

pub(crate) struct Survey<T> {
    pub(crate) rows: Vec<T>,
    /// A damaged queue does not hide the others.
    pub(crate) unreadable: Vec<(String, rillwork::Error)>,
}

/// Like a [`Survey`], for more rows than memory may hold.
pub(crate) struct Listing<T> {
    lists: VecDeque<(String, Items<T>)>,
    pub(crate) unreadable: Vec<(String, rillwork::Error)>,
}

impl<T> Listing<T> {
    pub(crate) async fn next(&mut self) -> Result<Option<T>> {
        while let Some((queue, items)) = self.lists.front_mut() {
            match items.next().await {
                Some(Ok(item)) => return Ok(Some(item)),
                Some(Err(error)) if is_damage(&error) => {
                    self.unreadable.push((queue.clone(), error));
                }
                Some(Err(error)) => return Err(error.into()),
                None => {}
            }
            self.lists.pop_front();
        }
        Ok(None)
    }
}

/// Whether an error concerns one queue alone. A group can be deleted while it is being read.
fn is_damage(error: &rillwork::Error) -> bool {
    matches!(error.kind(), ErrorKind::WrongType | ErrorKind::Unsupported | ErrorKind::UnknownGroup)
}

impl Scope {
    pub(crate) async fn survey<T>(
        &self,
        client: &Client,
        look: impl AsyncFn(Queue) -> rillwork::Result<Vec<T>>,
    ) -> Result<Survey<T>> {
        let names = match &self.queues.queue {
            Some(queue) => vec![queue.clone()],
            None => client.queues().await?,
        };
        let visit = async |name: String| {
            let mut groups = client.groups(&name).await?;
            groups.retain(|group| self.group.as_ref().is_none_or(|wanted| wanted == group));
            if groups.is_empty() && self.group.is_some() {
                return Ok(None);
            }
            look(Queue { name, groups }).await.map(Some)
        };
        let mut visits = stream::iter(names)
            .map(async |name| (name.clone(), visit(name).await))
            .buffered(QUEUES_AT_ONCE);

        let (mut survey, mut is_empty) = (Survey { rows: vec![], unreadable: vec![] }, true);
        while let Some((name, outcome)) = visits.next().await {
            match outcome {
                Ok(None) => continue,
                Ok(Some(rows)) => survey.rows.extend(rows),
                Err(error) if self.passes_over(&error) => survey.unreadable.push((name, error)),
                Err(error) => return Err(error.into()),
            }
            is_empty = false;
        }
        match (&self.queues.queue, self.group.as_ref().filter(|_| is_empty)) {
            (_, None) => Ok(survey),
            (Some(queue), Some(group)) => {
                member(queue, group, &client.groups(queue).await?).map(|()| survey)
            }
            (None, Some(group)) => {
                Err(Exit::NotFound.because(format!("no queue has a group {group:?}")))
            }
        }
    }

    /// The items of one queue after another, which are fetched as they are read.
    pub(crate) async fn items<T: 'static>(
        &self,
        client: &Client,
        of: impl Fn(&Queue) -> Items<T>,
    ) -> Result<Listing<T>> {
        let Survey { rows, unreadable } =
            self.survey(client, async |queue| Ok(vec![queue])).await?;
        let lists = rows.into_iter().map(|queue| (queue.name.clone(), of(&queue))).collect();
        Ok(Listing { lists, unreadable })
    }

    fn passes_over(&self, error: &rillwork::Error) -> bool {
        let is_of_the_name =
            matches!(error.kind(), ErrorKind::UnknownQueue | ErrorKind::InvalidInput);
        is_damage(error) || is_of_the_name && self.queues.queue.is_none()
    }
}
