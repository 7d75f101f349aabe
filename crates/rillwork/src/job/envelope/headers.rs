//! Names and values that travel with a job, for middleware.

use crate::{
    error::{Error, Result},
    job::{Extensions, Tag, name},
};

const MAX_BYTES: usize = 16 * 1024;

#[derive(Debug, Clone, Default)]
pub(crate) struct Headers(Vec<(String, String)>);

impl Headers {
    pub(crate) fn set(&mut self, name: String, value: String) {
        self.0.retain(|(known, _)| *known != name);
        self.0.push((name, value));
    }

    pub(crate) fn overlay(&mut self, later: &Self) {
        for (name, value) in &later.0 {
            self.set(name.clone(), value.clone());
        }
    }

    pub(crate) fn get(&self, wanted: &str) -> Option<&str> {
        self.0.iter().find(|(name, _)| name == wanted).map(|(_, value)| &**value)
    }

    pub(crate) fn write(&self, extensions: &mut Extensions) -> Result<()> {
        let bytes: usize = self.0.iter().map(|(name, value)| name.len() + value.len() + 4).sum();
        if bytes > MAX_BYTES {
            let message = format!("the headers take {bytes} bytes, and the limit is {MAX_BYTES}");
            return Err(Error::invalid(message));
        }
        for (name, value) in &self.0 {
            name::check_header(name)?;
            extensions.push(Tag::HEADER, format!("{name}={value}").as_bytes());
        }
        Ok(())
    }

    pub(crate) fn read(extensions: &Extensions) -> impl Iterator<Item = (&str, &str)> {
        let records = extensions.all(Tag::HEADER);
        records.filter_map(|record| std::str::from_utf8(record).ok()?.split_once('='))
    }
}
