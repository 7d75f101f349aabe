//! The question before a job is cancelled.

use maud::html;

use crate::{actions::chosen_job, problem::Result, view::Screen, visit::Visit};

pub(super) async fn ask(visit: Visit) -> Result<Screen> {
    visit.check_may_change()?;
    let job = chosen_job(&visit)?;
    let body = html! {
        form.card.question method="post" action=(visit.link_keeping("cancel", &["job", "group"])) {
            p {
                "It ends for every group of the queue " b { (job.queue()) } ". The children that it waits for are "
                "cancelled too, and then its compensations are enqueued. This cannot be undone."
            }
            div.actions {
                a.button href=(visit.link_keeping("job", &["job", "group"])) { "Keep it" } " "
                button.button.solid.danger { "Cancel the job" }
            }
        }
    };
    Ok(Screen::new("Cancel this job?", body).subtitle(html! { code { (job.id()) } }).still())
}
