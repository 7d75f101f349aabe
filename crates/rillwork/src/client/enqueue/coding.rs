//! A job's payload goes through the client's codecs.

use super::Prepared;
use crate::{
    client::Client,
    error::Result,
    job::{Envelope, Format},
};

impl Prepared {
    #[inline]
    pub(in crate::client) fn through_codecs(mut self, client: &Client) -> Result<Self> {
        if !client.codecs().encodes() {
            return Ok(self);
        }
        let job = Envelope::from_value(self.staged.bytes.clone(), || self.staged.id);
        match client.codecs().encode(job.format, &job.payload) {
            Ok(None) => {}
            Ok(Some(coded)) => {
                self.staged.bytes =
                    Envelope { format: Format::Coded, payload: coded.into(), ..job }.to_bytes();
            }
            Err(error) => {
                let error =
                    error.context(format_args!("cannot enqueue {:?}", self.route.job_type.kind));
                self.draft.report(Err(&error));
                return Err(error);
            }
        }
        Ok(self)
    }
}
