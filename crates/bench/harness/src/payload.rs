//! The job that every contender carries.

use serde::{Deserialize, Serialize};

/// About 100 bytes as MessagePack. Field names, where a contender stores them, add 25.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Payload {
    pub(crate) id: usize,
    /// When the handler should start, in seconds on the tally's clock. Set only where it is timed.
    pub(crate) due: f64,
    to: String,
    subject: String,
    urgent: bool,
}

impl Payload {
    const LARGE: usize = 64 * 1024;
    /// With the other fields, just under rillwork's default limit.
    const LARGEST: usize = 1024 * 1024 - 128;

    /// The position of this job in its trial.
    pub fn id(&self) -> usize {
        self.id
    }

    /// A job of the usual size.
    pub fn new(id: usize) -> Self {
        Self {
            id,
            due: 0.0,
            to: format!("user{id:07}@example.com"),
            subject: "Your order has left our warehouse and should arrive on Friday".to_owned(),
            urgent: id.is_multiple_of(2),
        }
    }

    pub(crate) fn large(id: usize) -> Self {
        Self { subject: "x".repeat(Self::LARGE), ..Self::new(id) }
    }

    pub(crate) fn largest(id: usize) -> Self {
        Self { subject: "x".repeat(Self::LARGEST), ..Self::new(id) }
    }
}

#[cfg(test)]
mod tests {
    use super::Payload;

    #[test]
    fn a_payload_is_about_100_bytes() {
        let size = rmp_serde::to_vec(&Payload::new(100_000)).unwrap().len();
        assert!((95..=105).contains(&size), "{size}");
    }
}
