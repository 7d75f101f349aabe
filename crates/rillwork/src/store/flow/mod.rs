//! Which jobs get in, and which may start. Start at `admit.lua`.

mod admit;
mod backlog;

pub(crate) use self::admit::{Admission, Admitted, ExpiredJobs};
