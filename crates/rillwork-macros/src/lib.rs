//! Derive macros for `rillwork`. Use them through that crate, which re-exports both.

mod attr;
mod handler;
mod job;
mod name;
mod template;
mod value;

use proc_macro::TokenStream;
use syn::{DeriveInput, Error, parse_macro_input};

/// Implements `Job` for a struct or an enum.
///
/// ```
/// use rillwork::Job;
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize, Job)]
/// #[job(kind = "welcome", max_retries = 5, backoff = "1s", timeout = "30s")]
/// struct Welcome {
///     to: String,
/// }
///
/// assert_eq!(Welcome::KIND, "welcome");
/// ```
///
/// Every key is optional, and keys may be spread over several `#[job(...)]` attributes.
///
/// | Key | Meaning |
/// |---|---|
/// | `kind = "welcome"` | The name stored with each job. By default, the type's bare name. |
/// | `aliases = ["old"]` | Former kinds, so that jobs stored before a rename still run. |
/// | `queue = "mail"` | A queue to share with other kinds. By default, named after the kind. |
/// | `former_queues = ["old"]` | Queues that workers go on reading, so that jobs stored before a rename still run. |
/// | `groups = ["a", "b"]` | Groups to register ahead of their first worker. |
/// | `shards = 8` | Spread the queue over at least this many cluster slots, 1 to 256. |
/// | `max_retries = 5` | Retries after the first attempt. |
/// | `backoff = "1s"` | The base of an exponential backoff; `"0s"` retries at once. |
/// | `backoff = EXPR` | Any constant `Backoff`. |
/// | `timeout = "30s"` | How long one attempt may take. |
/// | `priority = "high"` | `"high"`, `"normal"` or `"low"`, or any constant `Priority`. |
/// | `key = "account-{id}"` | A template for the key that limits on each key go by. |
/// | `tenant = "{customer}"` | A template for whom the job is for. Tenants take turns. |
/// | `tags = ["order-{id}"]` | Templates for up to 16 tags, by which the job can be found and erased. |
/// | `unique = "{order.id}"` | A template for the key that refuses duplicates until the job ends. |
/// | `unique_for = "10m"` | Refuse duplicates for this long instead. Needs `unique`. |
/// | `unique_until_started` | Refuse duplicates only until the job has started. Needs `unique`. |
/// | `debounce = "5s"` | Delay the job, and let a duplicate replace it instead. Needs `unique`. |
/// | `debounce_at_most = "1m"` | Run it this long after its first enqueue, though duplicates keep coming. |
/// | `expires_in = "5m"` | Give up on a job that has not started this long after it was due. |
/// | `track_for = "1h"` | Keep a record of how each job ended for this long. |
/// | `output = Type` | What the handler returns. By default, `()`. |
///
/// Durations are written like `"250ms"`, `"30s"` or `"1h 30m"`, and only `backoff` may be zero.
/// A name is 1 to 128 bytes of letters, digits and `_ - . : /`, except that a group may not
/// contain `:`.
///
/// A template is a text with a struct's fields in braces, such as `{id}`, `{order.id}` or `{0}`.
/// Each field is written with `Display`, and `{{` and `}}` are plain braces. An enum's template can
/// only be a constant text. A job is refused unless each comes to 1 to 512 bytes.
///
/// ```
/// # use rillwork::Job;
/// # use serde::{Deserialize, Serialize};
/// #[derive(Serialize, Deserialize, Job)]
/// #[job(key = "site-{site}", unique = "{site}/{page}", debounce = "5s")]
/// struct Reindex {
///     site: u32,
///     page: String,
/// }
///
/// let job = Reindex { site: 7, page: "home".into() };
/// assert_eq!(job.key().as_deref(), Some("site-7"));
/// assert_eq!(job.unique_key().as_deref(), Some("7/home"));
/// ```
///
/// Generic types are refused, because all their instances would share one kind. Implement `Job`
/// by hand for each instance instead.
#[proc_macro_derive(Job, attributes(job))]
pub fn derive_job(input: TokenStream) -> TokenStream {
    job::expand(&parse_macro_input!(input as DeriveInput))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}

/// Implements `Handler<J>` by forwarding to an ordinary async method.
///
/// ```
/// use rillwork::{Context, Handler, Job, JobResult};
/// use serde::{Deserialize, Serialize};
///
/// #[derive(Serialize, Deserialize, Job)]
/// struct Welcome {
///     to: String,
/// }
///
/// #[derive(Handler)]
/// #[handler(job = Welcome, method = send)]
/// struct Mailer;
///
/// impl Mailer {
///     async fn send(&self, job: Welcome, ctx: Context) -> JobResult {
///         println!("hello {}, attempt {}", job.to, ctx.attempt());
///         Ok(())
///     }
/// }
/// ```
///
/// Repeat the attribute for each job that the type handles. On a generic type, put the bounds that
/// the method needs on the type's own definition, where the derive can see them.
#[proc_macro_derive(Handler, attributes(handler))]
pub fn derive_handler(input: TokenStream) -> TokenStream {
    handler::expand(&parse_macro_input!(input as DeriveInput))
        .unwrap_or_else(Error::into_compile_error)
        .into()
}
