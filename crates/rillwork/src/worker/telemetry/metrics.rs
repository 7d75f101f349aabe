//! One partition's handles in the `metrics` facade. They are made once, so that a job costs no lookup.

use metrics::{
    Counter, Histogram, Label, Unit, counter, describe_counter, describe_histogram, histogram,
};

use super::Event;

const JOBS: &str = "rillwork_jobs_total";
const RECLAIMS: &str = "rillwork_reclaims_total";
const LOST_LEASES: &str = "rillwork_lost_leases_total";
const WAIT: &str = "rillwork_job_wait_seconds";
const RUN: &str = "rillwork_job_run_seconds";

pub(crate) struct Metrics {
    done: Counter,
    retried: Counter,
    snoozed: Counter,
    suspended: Counter,
    handed_back: Counter,
    cancelled: Counter,
    dead: Counter,
    reclaims: Counter,
    lost_leases: Counter,
    pub(crate) wait: Histogram,
    pub(crate) run: Histogram,
}

impl Metrics {
    pub(crate) fn new(queue: &str, group: &str) -> Self {
        describe_counter!(JOBS, "Deliveries of jobs that have ended, by outcome.");
        describe_counter!(RECLAIMS, "Jobs taken over from a silent worker.");
        describe_counter!(LOST_LEASES, "Jobs that another worker took over from this one.");
        describe_histogram!(WAIT, Unit::Seconds, "From when a job became ready until it started.");
        describe_histogram!(RUN, Unit::Seconds, "How long an attempt ran.");

        let labels =
            || vec![Label::new("queue", queue.to_owned()), Label::new("group", group.to_owned())];
        let jobs = |outcome: &'static str| {
            counter!(JOBS, [labels(), vec![Label::new("outcome", outcome)]].concat())
        };
        Self {
            done: jobs("done"),
            retried: jobs("retried"),
            snoozed: jobs("snoozed"),
            suspended: jobs("suspended"),
            handed_back: jobs("handed_back"),
            cancelled: jobs("cancelled"),
            dead: jobs("dead"),
            reclaims: counter!(RECLAIMS, labels()),
            lost_leases: counter!(LOST_LEASES, labels()),
            wait: histogram!(WAIT, labels()),
            run: histogram!(RUN, labels()),
        }
    }

    pub(super) fn counter(&self, event: Event) -> &Counter {
        match event {
            Event::Done => &self.done,
            Event::Retried => &self.retried,
            Event::Snoozed => &self.snoozed,
            Event::Suspended => &self.suspended,
            Event::HandedBack => &self.handed_back,
            Event::Cancelled => &self.cancelled,
            Event::Dead { .. } => &self.dead,
            Event::Reclaimed => &self.reclaims,
            Event::LeaseLost => &self.lost_leases,
        }
    }
}
