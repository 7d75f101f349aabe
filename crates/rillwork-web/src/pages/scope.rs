//! What a list covers: one place page by page, or the start of the fullest few.

use std::sync::Arc;

use maud::{Markup, html};
use rillwork::{Cursor, Stats};

use crate::{
    data::{Census, Place, Survey, survey},
    problem::Result,
    view::{Screen, left_out, pager, picker, unreadable},
    visit::{Link, Visit},
};

const MOST_PLACES: usize = 10;
const ROWS_OF_ONE: usize = 50;
const ROWS_OF_EACH: usize = 5;

pub(super) struct Scope<'a> {
    visit: &'a Visit,
    page: &'static str,
    census: Arc<Census>,
    /// By how many they have of what is listed.
    ranked: Vec<(Place, u64)>,
    pub(super) chosen: Option<Place>,
    pub(super) after: Option<Cursor>,
    pub(super) rows: usize,
}

impl<'a> Scope<'a> {
    pub(super) async fn new(
        visit: &'a Visit,
        page: &'static str,
        count: fn(&Stats) -> u64,
    ) -> Result<Self> {
        let (chosen, census) = (visit.place().await?, visit.data().census().await?);
        let (after, rows) = match chosen {
            Some(_) => (visit.parse("after")?, ROWS_OF_ONE),
            None => (None, ROWS_OF_EACH),
        };
        Ok(Self { visit, page, ranked: census.ranked(count), census, chosen, after, rows })
    }

    pub(super) fn count_in(&self, place: &Place) -> u64 {
        self.ranked.iter().find(|(known, _)| known == place).map_or(0, |(_, count)| *count)
    }

    pub(super) async fn read<T, F: Future<Output = rillwork::Result<T>>>(
        &self,
        mut read: impl FnMut(Place) -> F,
    ) -> Result<Survey<T>> {
        if let Some(place) = &self.chosen {
            let found = vec![(place.clone(), read(place.clone()).await?)];
            return Ok(Survey { found, unreadable: Vec::new() });
        }
        let mut places: Vec<_> =
            self.ranked.iter().take(MOST_PLACES).map(|(place, _)| place.clone()).collect();
        // By name, so that they keep their order while their counts change.
        places.sort_by(|a, b| (&a.queue, &a.group).cmp(&(&b.queue, &b.group)));
        Ok(survey(places, read).await?)
    }

    /// The links below a list, whose own first page is `list`.
    pub(super) fn footer(&self, list: Link, next: Option<Cursor>) -> Markup {
        if self.chosen.is_none() {
            return html! { @if next.is_some() { footer { a.button href=(list) { "Show all" } } } };
        }
        pager(self.after.map(|_| list.clone()), next.map(|next| list.with("after", next)))
    }

    pub(super) fn screen<T>(&self, title: &str, read: &Survey<T>, lists: &Markup) -> Screen {
        let body = html! {
            (unreadable(self.census.unreadable.iter().chain(&read.unreadable)))
            (lists)
            @if self.chosen.is_none() {
                (left_out(self.ranked.len(), MOST_PLACES, "shorter list", "Choose a queue above."))
            }
        };
        let tools = picker(self.visit, self.page, &self.census, self.chosen.as_ref());
        Screen::new(title, body).tools(tools)
    }
}
