//! What a running job writes to its record.

use bytes::Bytes;

use crate::store::{Delivery, Member, Reply, Store, script::script};
use crate::{
    error::{Error, ErrorKind, Result},
    job::JobId,
};

#[derive(Debug, Clone, Copy)]
pub(crate) enum Note<'a> {
    Step(&'a str),
    Progress,
}

impl Store {
    /// Writes the note if there is a value, and otherwise reads it.
    pub(crate) async fn note(
        &self,
        (member, delivery, id): (&Member, Delivery, JobId),
        note: Note<'_>,
        value: Option<Bytes>,
    ) -> Result<Option<Bytes>> {
        let field = match note {
            Note::Step(name) => format!("step:{name}"),
            Note::Progress => "progress".to_owned(),
        };
        let command = delivery.add_to(member.call(script!("compose/note"))).arg(id);
        let mut reply = self.eval(command.arg(field).args(value)).await?;
        if !reply.flag()? {
            return Err(Error::new(ErrorKind::LeaseLost, "this worker no longer holds the job"));
        }
        reply.list()?.next().map(Reply::bytes).transpose()
    }
}
