//! The labels by which a job can be found. One extension has them all, each after two bytes of length.

use crate::{
    error::{Error, Result},
    job::{Extensions, Tag, name},
};

const MOST: usize = 16;

#[derive(Debug, Clone, Default)]
pub(crate) struct Tags(pub(crate) Vec<String>);

impl Tags {
    /// A tag without the space around it, which people paste along.
    pub(crate) fn clean(tag: &str) -> Result<&str> {
        name::check_text("tag", tag.trim()).map(|()| tag.trim())
    }

    pub(crate) fn write(&self, extensions: &mut Extensions) -> Result<()> {
        let (mut distinct, mut record) = (Vec::new(), Vec::new());
        for tag in &self.0 {
            let tag = Self::clean(tag)?;
            if distinct.contains(&tag) {
                continue;
            }
            if distinct.len() == MOST {
                return Err(Error::invalid(format!(
                    "a job can have {MOST} tags, and this has more"
                )));
            }
            distinct.push(tag);
            record.extend(u16::try_from(tag.len()).unwrap_or(u16::MAX).to_be_bytes());
            record.extend(tag.as_bytes());
        }
        if !record.is_empty() {
            extensions.push(Tag::TAGS, &record);
        }
        Ok(())
    }

    pub(crate) fn read(extensions: &Extensions) -> impl Iterator<Item = &str> {
        let mut rest = extensions.get(Tag::TAGS).unwrap_or_default();
        std::iter::from_fn(move || {
            let (length, after) = rest.split_first_chunk()?;
            let (tag, after) = after.split_at_checked(u16::from_be_bytes(*length).into())?;
            rest = after;
            std::str::from_utf8(tag).ok()
        })
    }
}

#[cfg(test)]
mod fuzz {
    use proptest::prelude::*;
    use testbed::fuzz::mutate;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_read_can_be_written_again(seed: u64) {
            let [mut valid, mut damaged, mut again] = <[Extensions; 3]>::default();
            Tags(vec!["order:17".into(), "é".into()]).write(&mut valid).unwrap();
            assert!(Tags::read(&valid).eq(["order:17", "é"]));
            damaged.push(Tag::TAGS, &mutate(valid.get(Tag::TAGS).unwrap(), seed));
            let tags = Tags(Tags::read(&damaged).map(str::to_owned).collect());
            match tags.write(&mut again) {
                Ok(()) => {
                    let kept: Vec<_> = Tags::read(&again).collect();
                    assert!(tags.0.iter().all(|tag| kept.contains(&tag.trim())));
                }
                Err(error) => assert!(error.to_string().contains("tag"), "{error}"),
            }
        }
    }
}
