use serde::Serialize;

use crate::{
    failure::Result,
    output::{Cell, Millis, Row, Time},
    scope::{Queue, Scope},
    session::Session,
};

pub(crate) async fn run(session: &Session, scope: Scope) -> Result {
    let Session { client, out, .. } = session;
    let look = async |queue: Queue| {
        let mut rows = Vec::new();
        for group in &queue.groups {
            rows.extend(client.workers(&queue.name, group).await?.iter().map(|worker| Worker {
                queue: queue.name.clone(),
                group: group.clone(),
                name: worker.name().to_owned(),
                alive: worker.is_alive(),
                running: worker.running(),
                overdue_attempts: worker.overdue_attempts(),
                lease_ms: Millis(worker.lease()),
                last_seen_at: Time(worker.last_seen()),
                in_contact_since: Time(worker.in_contact_since()),
            }));
        }
        Ok(rows)
    };
    out.survey(scope.survey(client, look).await?, "There are no workers.")
}

#[derive(Serialize)]
struct Worker {
    queue: String,
    group: String,
    #[serde(rename = "worker")]
    name: String,
    alive: bool,
    running: u64,
    overdue_attempts: u64,
    lease_ms: Millis,
    last_seen_at: Time,
    in_contact_since: Time,
}

impl Row for Worker {
    fn cells(&self) -> Vec<Cell> {
        let state = match (self.alive, self.overdue_attempts) {
            (false, _) => "silent".to_owned(),
            (true, 0) => "alive".to_owned(),
            (true, overdue) => format!("alive, {overdue} overdue"),
        };
        vec![
            Cell::text("QUEUE", &self.queue),
            Cell::text("GROUP", &self.group),
            Cell::text("WORKER", &self.name),
            Cell::text("STATE", state),
            Cell::number("RUNNING", self.running),
            Cell::number("LEASE", self.lease_ms),
            Cell::text("LAST SEEN", self.last_seen_at),
            Cell::text("SINCE", self.in_contact_since),
        ]
    }
}
