//! What is shown of a workflow's steps, waits and children.

use rillwork::{ChildJob, TimelineEntry, WaitingFor};
use serde::Serialize;

use crate::output::{Cell, Millis, Row, Time};

/// What a suspended job waits for.
#[derive(Serialize)]
pub(crate) struct Waits(Vec<Wait>);

#[derive(Serialize)]
struct Wait {
    kind: String,
    name: String,
    until: Option<Time>,
}

impl From<Vec<WaitingFor>> for Waits {
    fn from(waits: Vec<WaitingFor>) -> Self {
        let shown = |wait: WaitingFor| Wait {
            kind: wait.kind().to_string(),
            name: wait.name().to_owned(),
            until: wait.until().map(Time),
        };
        Self(waits.into_iter().map(shown).collect())
    }
}

impl Waits {
    pub(crate) fn in_words(&self) -> Option<String> {
        let each: Vec<_> = self.0.iter().map(|it| format!("{} {:?}", it.kind, it.name)).collect();
        (!each.is_empty()).then(|| each.join(", "))
    }
}

/// A step, a wait or a compensation.
#[derive(Serialize)]
pub(crate) struct Entry {
    kind: String,
    name: String,
    state: String,
    started_at: Time,
    ended_at: Option<Time>,
    until: Option<Time>,
    children: Vec<Child>,
}

#[derive(Serialize)]
struct Child {
    handle: String,
    ended_at: Option<Time>,
    error: Option<String>,
}

impl From<&TimelineEntry> for Entry {
    fn from(entry: &TimelineEntry) -> Self {
        let child = |child: &ChildJob| Child {
            handle: child.handle().to_string(),
            ended_at: child.ended_at().map(Time),
            error: child.error().map(ToString::to_string),
        };
        Self {
            kind: entry.kind().to_string(),
            name: entry.name().to_owned(),
            state: entry.state().to_string(),
            started_at: Time(entry.started_at()),
            ended_at: entry.ended_at().map(Time),
            until: entry.until().map(Time),
            children: entry.children().iter().map(child).collect(),
        }
    }
}

impl Entry {
    /// With several children, it names the first that failed, or else the first that has not ended.
    fn detail(&self) -> Option<String> {
        let (all, ended) = (&self.children, self.children.iter().filter_map(|it| it.ended_at));
        let failed = all.iter().find(|child| child.error.is_some());
        match (&all[..], failed.or_else(|| all.iter().find(|child| child.ended_at.is_none()))) {
            ([], _) => self.until.map(|until| format!("until {until}")),
            ([only], _) => Some(only.handle.clone()),
            (_, first) => {
                let verb = if failed.is_some() { "failed" } else { "has not" };
                let first = first.map(|child| format!("; {} {verb}", child.handle));
                Some(format!(
                    "{} of {} ended{}",
                    ended.count(),
                    all.len(),
                    first.unwrap_or_default()
                ))
            }
        }
    }
}

impl Row for Entry {
    fn cells(&self) -> Vec<Cell> {
        let took = self.ended_at.and_then(|end| end.0.duration_since(self.started_at.0).ok());
        vec![
            Cell::text("WHAT", &self.kind),
            Cell::clipped("NAME", Some(&self.name)),
            Cell::text("STATE", &self.state),
            Cell::text("STARTED", self.started_at),
            Cell::maybe("TOOK", took.map(|took| Millis(took).roughly())).right(),
            Cell::maybe("DETAIL", self.detail()),
        ]
    }
}
