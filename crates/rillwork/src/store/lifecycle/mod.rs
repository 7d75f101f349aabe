//! A job's states: where it can be, how it moves, and what its end sets off. Start at `places.lua`.
//!
//! A *place* is where a job can be until it ends, such as a stream or the retries, and a *location* is one job in one
//! place. An *ending* is how a job has ended for a group. To *settle* is to get an attempt's outcome to Redis. A job's
//! *notes* are what its attempts have stored, such as steps and progress.

mod address;
mod outputs;
mod settle;
mod status;

pub use self::status::Cancellation;
pub(crate) use self::{
    address::{Address, LocalAddress},
    outputs::{EndListener, Recorded},
    settle::{Destination, Fate, Move, Moved, ResendToken, Trace},
    status::{Depth, Stage, Standing},
};

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use bytes::Bytes;

    use crate::job::{Envelope, Format, JobId};

    /// The values of the header's constants that follow `field =` in the list of effects.
    fn in_lua(field: &str) -> BTreeSet<u8> {
        let (effects, opening) = (include_str!("endings.lua"), format!(" {field} = header."));
        let names =
            effects.split(&opening).skip(1).map(|rest| rest.split([',', ' ']).next().unwrap());
        let value_of = |name| {
            let (_, rest) = include_str!("header.lua").split_once(&format!(" {name} = ")).unwrap();
            rest.split(',').next().unwrap().parse().unwrap()
        };
        names.map(value_of).collect()
    }

    /// The values with which `edit` makes a success take more than an XACK.
    fn in_rust(values: impl Iterator<Item = u8>, edit: fn(&mut Vec<u8>, u8)) -> BTreeSet<u8> {
        let has_effects = |&value: &u8| {
            let mut job =
                Envelope::new(JobId::at(0), Format::MessagePack, Bytes::new()).to_bytes().to_vec();
            edit(&mut job, value);
            Envelope::parse(job.into()).is_ok_and(|job| job.ending_has_effects())
        };
        values.filter(has_effects).collect()
    }

    #[test]
    fn workers_and_scripts_agree_on_which_endings_have_effects() {
        let with_extension: fn(&mut Vec<u8>, u8) = |job, tag| {
            job[27] = 3;
            job.extend([tag, 0, 0]);
        };
        assert_eq!(in_rust(0..=u8::MAX, with_extension), in_lua("extension"));
        assert_eq!(in_rust((0..8).map(|bit| 1 << bit), |job, flag| job[3] = flag), in_lua("flag"));
    }
}
