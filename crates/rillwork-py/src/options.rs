//! Reading keyword arguments, with errors that name them.

use std::time::{Duration, SystemTime};

use pyo3::{
    exceptions::{PyTypeError, PyValueError},
    prelude::*,
    types::{PyBool, PyDelta, PyDict, PyInt, PyString},
};
use rillwork::{Backoff, Confirm, ErrorKind, Priority};

use crate::errors;

/// Sets of options that exclude each other, since a later one would silently undo an earlier one.
const RIVALS: [&[&str]; 3] = [
    &["delay", "at"],
    &["expires_in", "expires_at"],
    &["unique_for", "unique_until_started", "debounce"],
];

/// One option's value.
pub(crate) struct Given<'py>(pub(crate) Bound<'py, PyAny>);

/// Applies each option that is not `None`. `apply` gives nothing for a name that it does not know.
pub(crate) fn apply_all<'py, T>(
    mut target: T,
    options: &Bound<'py, PyDict>,
    mut apply: impl FnMut(T, &str, &Given<'py>) -> PyResult<Option<T>>,
) -> PyResult<T> {
    let invalid = |message| errors::of_kind(options.py(), ErrorKind::InvalidInput, message);
    let mut chosen = [None; RIVALS.len()];
    for (name, value) in options.iter().filter(|(_, value)| !value.is_none()) {
        let name = name.extract::<&str>()?;
        let is_off = value.cast::<PyBool>().is_ok_and(|flag| !flag.is_true());
        for (rivals, chosen) in RIVALS.iter().zip(&mut chosen).filter(|_| !is_off) {
            let rival = rivals.iter().find(|&&rival| rival == name);
            if let Some(earlier) = rival.and_then(|rival| chosen.replace(rival)) {
                return Err(invalid(format!("give either `{earlier}` or `{name}`")));
            }
        }
        target = apply(target, name, &Given(value))
            .map_err(|error| invalid(format!("`{name}`: {}", error.value(options.py()))))?
            .ok_or_else(|| PyTypeError::new_err(format!("there is no option {name:?}")))?;
    }
    Ok(target)
}

impl Given<'_> {
    fn expected(&self, what: &str) -> PyErr {
        PyValueError::new_err(format!("expected {what}, not {:?}", self.0))
    }

    pub(crate) fn part(&self, name: &str) -> PyResult<Self> {
        self.0.getattr(name).map(Self)
    }

    pub(crate) fn flag(&self) -> PyResult<bool> {
        self.0.extract().map_err(|_| self.expected("True or False"))
    }

    pub(crate) fn count<N: TryFrom<u64>>(&self) -> PyResult<N> {
        let number = self.0.extract::<u64>().ok().filter(|_| !self.0.is_instance_of::<PyBool>());
        let number = number.ok_or_else(|| self.expected("a whole number from 0 up"))?;
        N::try_from(number).map_err(|_| self.expected("a smaller number"))
    }

    /// An integer or a UUID stands for its text, since ids are often those.
    pub(crate) fn text(&self) -> PyResult<String> {
        let is_uuid = || self.0.is_instance(&self.0.py().import("uuid")?.getattr("UUID")?);
        if self.0.is_instance_of::<PyString>() {
            self.0.extract()
        } else if self.0.is_exact_instance_of::<PyInt>() || is_uuid()? {
            self.0.str()?.extract()
        } else {
            Err(PyValueError::new_err(format!("expected text, not {}", self.0.get_type())))
        }
    }

    /// Reads a list of strings. A lone string counts as a list of one, and not as a list of its letters.
    pub(crate) fn texts(&self) -> PyResult<Vec<String>> {
        match self.0.try_iter() {
            Ok(all) if !self.0.is_instance_of::<PyString>() => {
                all.map(|each| Self(each?).text()).collect()
            }
            _ => Ok(vec![self.text()?]),
        }
    }

    pub(crate) fn pair(&self) -> PyResult<(Self, Self)> {
        let (first, second) = self.0.extract().map_err(|_| self.expected("a pair"))?;
        Ok((Self(first), Self(second)))
    }

    pub(crate) fn items(&self) -> PyResult<Vec<(Self, Self)>> {
        let items = self.0.call_method0("items").map_err(|_| self.expected("a dict"))?;
        items.try_iter()?.map(|item| Self(item?).pair()).collect()
    }

    pub(crate) fn duration(&self) -> PyResult<Duration> {
        let duration = if self.0.is_instance_of::<PyDelta>() {
            self.0.extract().ok()
        } else {
            let seconds = self.0.extract().ok().filter(|_| !self.0.is_instance_of::<PyBool>());
            seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        };
        duration.ok_or_else(|| self.expected("a timedelta or a number of seconds from 0 up"))
    }

    pub(crate) fn time(&self) -> PyResult<SystemTime> {
        let has_zone = self.0.call_method0("utcoffset").is_ok_and(|offset| !offset.is_none());
        let time = self.0.extract().ok().filter(|_| has_zone);
        time.ok_or_else(|| self.expected("a datetime with a time zone, from 1970 on"))
    }

    pub(crate) fn priority(&self) -> PyResult<Priority> {
        match self.0.extract::<&str>().unwrap_or_default().trim().to_lowercase().as_str() {
            "high" => Ok(Priority::High),
            "normal" => Ok(Priority::Normal),
            "low" => Ok(Priority::Low),
            _ => Err(self.expected("'high', 'normal' or 'low'")),
        }
    }

    pub(crate) fn backoff(&self) -> PyResult<Backoff> {
        let Ok(delay) = self.part("delay") else {
            return self.duration().map(Backoff::exponential);
        };
        let curve = if self.part("fixed")?.flag()? { Backoff::fixed } else { Backoff::exponential };
        let (backoff, cap) = (curve(delay.duration()?), self.part("cap")?);
        Ok(if cap.0.is_none() { backoff } else { backoff.cap(cap.duration()?) })
    }

    pub(crate) fn confirm(&self) -> PyResult<Confirm> {
        let replicas = self.part("replicas").map_err(|_| self.expected("a rillwork.Confirm"))?;
        Ok(match (replicas.count()?, self.part("fsync")?.flag()?) {
            (0, false) => Confirm::none(),
            (replicas, false) => Confirm::replicas(replicas),
            (replicas, true) => Confirm::fsync_with_replicas(replicas),
        })
    }
}
