//! Which queues a worker reads, and what it does with each kind.

use std::{collections::BTreeMap, sync::Arc};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    error::{Error, Result},
    handler::Executor,
    job::{JobType, name},
    store::Plan,
};

pub(super) struct Registry {
    pub(super) queues: BTreeMap<&'static str, Plan>,
    executors: FxHashMap<&'static str, Arc<Executor>>,
    ignored: FxHashSet<String>,
}

impl Registry {
    pub(super) fn new(
        handlers: Vec<(&'static JobType, Executor)>,
        ignored: Vec<String>,
    ) -> Result<Self> {
        if handlers.is_empty() {
            return Err(Error::invalid("it has no handler; call `register`"));
        }
        let (mut queues, mut executors) = (BTreeMap::<_, Plan>::new(), FxHashMap::default());
        for (job_type, executor) in handlers {
            job_type.check()?;
            queues.entry(job_type.queue()).or_default().include(&job_type.options);
            if job_type.options.queue.is_none() {
                // Before the rename, the jobs went to a queue of the old name.
                for &alias in job_type.aliases {
                    queues.entry(alias).or_default();
                }
            }
            let executor = Arc::new(executor);
            for &kind in [&job_type.kind].into_iter().chain(job_type.aliases) {
                if executors.insert(kind, Arc::clone(&executor)).is_some() {
                    return Err(Error::invalid(format!("the kind {kind:?} is registered twice")));
                }
            }
        }
        for kind in &ignored {
            name::check_kind(kind)?;
            if executors.contains_key(kind.as_str()) {
                return Err(Error::invalid(format!(
                    "the kind {kind:?} is both registered and ignored"
                )));
            }
        }
        Ok(Self { queues, executors, ignored: ignored.into_iter().collect() })
    }

    pub(super) fn executor(&self, kind: &str) -> Option<&Executor> {
        self.executors.get(kind).map(|executor| &**executor)
    }

    pub(super) fn ignores(&self, kind: &str) -> bool {
        self.ignored.contains(kind)
    }
}
