//! Waiting before another try.

use std::time::Duration;

use tokio::time::{self, Instant};

use crate::error::{Error, Result, Signal};

const FIRST: Duration = Duration::from_millis(10);

/// The pauses between tries. They double, and vary so that callers do not come back together.
pub(crate) struct Pauses {
    next: Duration,
    longest: Duration,
}

impl Pauses {
    pub(crate) fn up_to(longest: Duration) -> Self {
        Self { next: FIRST, longest }
    }

    pub(crate) fn next(&mut self) -> Duration {
        let pause = self.next.mul_f64(0.5 + fastrand::f64() / 2.0);
        self.next = (self.next * 2).min(self.longest);
        pause
    }
}

/// The pauses between the attempts of one call.
pub(in crate::store) struct Retry {
    pub(in crate::store) deadline: Instant,
    pauses: Pauses,
    pub(in crate::store) outcome_unknown: bool,
}

impl Retry {
    const LEAST_FOR_AN_ATTEMPT: Duration = Duration::from_millis(50);
    const LONGEST_PAUSE: Duration = Duration::from_millis(250);

    pub(in crate::store) fn until(deadline: Instant) -> Self {
        Self { deadline, pauses: Pauses::up_to(Self::LONGEST_PAUSE), outcome_unknown: false }
    }

    /// Waits for the next attempt, or gives the error back if there is to be none.
    pub(in crate::store) async fn after(&mut self, error: Error) -> Result<()> {
        self.outcome_unknown |= error.maybe_stored();
        let pause = self.pauses.next();
        // An attempt with no time left would turn a clear failure into an unknown outcome.
        if !error.is_transient()
            || error.signal() == Some(Signal::Deposed)
            || Instant::now() + pause + Self::LEAST_FOR_AN_ATTEMPT >= self.deadline
        {
            return Err(error.with_unknown_outcome(self.outcome_unknown));
        }
        time::sleep(pause).await;
        Ok(())
    }
}
