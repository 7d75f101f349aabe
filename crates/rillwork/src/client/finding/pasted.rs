//! Finding out what somebody means by a text that they have copied from a log, a ticket or an address bar.

use futures_util::{StreamExt, TryStreamExt, stream};
use percent_encoding::percent_decode_str;

use super::{Jobs, Scope};
use crate::{
    client::JobHandle,
    error::{Error, ErrorKind, Result},
    job::{JobId, Tags},
};

const MOST_BYTES: usize = 16 * 1024;
const QUEUES_AT_ONCE: usize = 16;
const WRAPPERS: &str = "\"'`“”‘’„«»()[]{}<>,;.\u{feff}\u{200b}";
const LABELS: [&str; 5] = ["handle", "job_id", "job", "id", "tag"];

/// What a pasted text stands for. Made by [`Jobs::resolve`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Reference {
    /// The text is a handle, or the id of a job that was found.
    Handle(JobHandle),
    /// The text is taken as a tag. There may be no job with that tag.
    Tag(String),
}

impl Jobs {
    /// Reads a job's handle, its id or a tag, as people paste them: in quotes, after `id=`, in capitals, or within a
    /// line of a log. It [looks for](crate::Client::find) an id in each of this selection's queues.
    ///
    /// The answer depends on which tags are in use, so show it to a person before changing those jobs.
    pub async fn resolve(&self, text: &str) -> Result<Reference> {
        if text.len() > MOST_BYTES {
            return Err(Error::invalid(format!("the text to look up is over {MOST_BYTES} bytes")));
        }
        let known = match &self.scope {
            Scope::Queues(queues) => queues.clone(),
            _ => self.client.queues().await?,
        };
        let bare = unwrapped(text);
        let decoded = percent_decode_str(text).decode_utf8_lossy();
        if let Some(job) = words(&decoded).find_map(|word| self.handle_in(word, &known)) {
            return Ok(Reference::Handle(job));
        }
        let queues = match &self.scope {
            Scope::All | Scope::Queues(_) => known,
            Scope::Queue(queue) => vec![queue.clone()],
            Scope::Job(job) => vec![job.queue().to_owned()],
        };
        // A tag can look like anything, and is often made of an id.
        for tag in [text.trim(), bare] {
            if Tags::clean(tag).is_ok()
                && self.client.jobs_in(&queues).tag(tag).estimate().await? > 0
            {
                return Ok(Reference::Tag(tag.to_owned()));
            }
        }
        // An id within a single word, as in `parent=ID`, is more likely part of a tag.
        let has_spaces = bare.contains(char::is_whitespace);
        let in_line = || words(&decoded).find_map(|word| unwrapped(word).parse::<JobId>().ok());
        if let Some(id) = bare.parse().ok().or_else(|| in_line().filter(|_| has_spaces))
            && let Some(job) = self.find_in(queues, id).await?
        {
            return Ok(Reference::Handle(job));
        }
        Tags::clean(bare).map(|tag| Reference::Tag(tag.to_owned()))
    }

    /// Reads a handle from a word. Its queue's name may be in another case, or come after a URL's path.
    fn handle_in(&self, word: &str, known: &[String]) -> Option<JobHandle> {
        let (start, rest) = unwrapped(word).split_once('~')?;
        let lower = start.to_lowercase();
        let fits = known.iter().filter(|queue| {
            let before = lower.strip_suffix(&queue.to_lowercase());
            before.is_some_and(|before| before.is_empty() || before.ends_with(['/', ':']))
        });
        let queue = fits.max_by_key(|queue| (queue.len(), start.ends_with(*queue)));
        self.client.handle(&format!("{}~{rest}", queue.map_or(start, String::as_str))).ok()
    }

    async fn find_in(&self, queues: Vec<String>, id: JobId) -> Result<Option<JobHandle>> {
        let lookups = stream::iter(queues).map(|queue| {
            let client = self.client.clone();
            async move {
                match client.find(&queue, id).await {
                    Err(error) if error.kind() == ErrorKind::UnknownQueue => Ok(None),
                    outcome => outcome,
                }
            }
        });
        let found = lookups.buffered(QUEUES_AT_ONCE).try_filter_map(async |job| Ok(job));
        Box::pin(found).try_next().await
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| letter.is_whitespace() || "\"'=,;?&#{}".contains(letter))
}

/// The text without quotes, brackets and punctuation around it, nor a label in front.
fn unwrapped(text: &str) -> &str {
    let is_wrapper = |letter: char| letter.is_whitespace() || WRAPPERS.contains(letter);
    let text = text.trim_matches(is_wrapper);
    let labelled = text.split_once(['=', ':']).filter(|(label, _)| {
        LABELS.iter().any(|known| label.trim_matches(is_wrapper).eq_ignore_ascii_case(known))
    });
    labelled.map_or(text, |(_, value)| value.trim_matches(is_wrapper))
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate_text;

    use super::*;
    use crate::IDLE_CLIENT;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_handle_that_is_found_in_a_text_round_trips(seed: u64) {
            let (jobs, known) = (IDLE_CLIENT.all_jobs(), ["mail".to_owned(), "é/mail".to_owned()]);
            let found = |text: &str| words(text).find_map(|word| jobs.handle_in(word, &known));
            let rest = "~2.7~0198c0de-7b1f-7c3a-9d2e-0a1b2c3d4e5f~1~0~5-0";
            let valid = format!("job=«/jobs/É/Mail{rest}».");
            assert_eq!(found(&valid).unwrap().to_string(), format!("é/mail{rest}"));
            let text = mutate_text(&valid, seed);
            assert!(text.contains(unwrapped(&text)));
            if let Some(handle) = found(&text).map(|job| job.to_string()) {
                assert_eq!(IDLE_CLIENT.handle::<()>(&handle).unwrap().to_string(), handle);
            }
        }
    }
}
