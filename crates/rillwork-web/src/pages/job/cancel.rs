//! The question before a job is cancelled.

use maud::html;

use crate::{
    actions::job::chosen_job,
    problem::Result,
    view::{Screen, change_form},
    visit::Visit,
};

pub(in crate::pages) async fn ask(visit: Visit) -> Result<Screen> {
    visit.check_may_change()?;
    let job = chosen_job(&visit)?;
    let question = html! {
        p {
            "It ends for every group of the queue " b { (job.queue()) } ". The children that it waits for are "
            "cancelled too, and then its compensations are enqueued. This cannot be undone."
        }
        div.actions {
            a.button href=(visit.back_or(visit.link_keeping("job", &["job", "group"]))) { "Keep it" } " "
            button.button.solid.danger { "Cancel the job" }
        }
    };
    let body = change_form(
        "card question",
        &visit.link_keeping("cancel", &["job", "group", "back"]),
        &question,
    );
    Ok(Screen::new("Cancel this job?", body).subtitle(html! { code { (job.id()) } }).still())
}
