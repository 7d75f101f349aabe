//! A dashboard to ask, and ways to read its answers.

use axum::{
    Router,
    body::{Body, to_bytes},
    http::{HeaderMap, Request, StatusCode},
};
use rillwork::{Client, Context, Job, JobError, JobHandle, JobResult, Worker};
use rillwork_web::Dashboard;
use serde::{Deserialize, Serialize};
use testbed::{DEADLINE, Server, eventually};
use tokio::{task::JoinHandle, time::timeout};
use tower::ServiceExt;
use url::Url;

pub(crate) const QUEUE: &str = "task";
pub(crate) const GROUP: &str = "crew";
pub(crate) const MARKUP: &str = "<script>alert(1)</script>&amp;";

/// It fails with this error, unless that is empty.
#[derive(Serialize, Deserialize, Job)]
#[job(kind = "task", max_retries = 1, backoff = "0s")]
pub(crate) struct Task(pub(crate) String);

pub(crate) fn task(error: &str) -> Task {
    Task(error.to_owned())
}

pub(crate) struct Site<S = Server> {
    pub(crate) server: S,
    pub(crate) client: Client,
    pub(crate) router: Router,
}

impl Site {
    pub(crate) async fn start() -> Self {
        Self::with(Dashboard::router).await
    }

    pub(crate) async fn with(build: impl FnOnce(Dashboard) -> Router) -> Self {
        let server = Server::start();
        let client = Client::connect(server.url()).await.unwrap();
        Self { router: build(Dashboard::new(client.clone())), server, client }
    }
}

impl<S> Site<S> {
    /// A dashboard on some other arrangement of servers.
    pub(crate) async fn on(server: S, url: String) -> Self {
        let client = Client::connect(url).await.unwrap();
        Self { router: Dashboard::new(client.clone()).router(), server, client }
    }

    pub(crate) async fn send(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Answer {
        self.send_body(method, path, headers, Body::empty()).await
    }

    /// Posts a form's fields.
    pub(crate) async fn post(&self, path: &str, fields: &[(&str, &str)]) -> Answer {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        self.send_body("POST", path, &[], form.into()).await
    }

    async fn send_body(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: Body,
    ) -> Answer {
        let start = Request::builder().method(method).uri(path);
        let request =
            headers.iter().fold(start, |request, (name, value)| request.header(*name, *value));
        let response = self.router.clone().oneshot(request.body(body).unwrap());
        let (head, body) = timeout(DEADLINE, response).await.unwrap().unwrap().into_parts();
        let body = String::from_utf8(to_bytes(body, 8 << 20).await.unwrap().into()).unwrap();
        Answer { path: path.to_owned(), status: head.status, headers: head.headers, body }
    }

    pub(crate) async fn ask(&self, path: &str) -> Answer {
        self.send("GET", path, &[]).await
    }

    pub(crate) async fn get(&self, path: &str) -> Answer {
        let answer = self.ask(path).await;
        assert_eq!(answer.status, 200, "{path}: {}", answer.text());
        answer
    }

    /// Posts the page's first form, and follows the redirect.
    pub(crate) async fn submit(&self, page: &Answer) -> Answer {
        self.press(page, "").await
    }

    /// Posts the first form whose button has this label, and follows the redirect.
    pub(crate) async fn press(&self, page: &Answer, label: &str) -> Answer {
        self.follow(&self.send_form(page, label, &[]).await).await
    }

    /// Posts that form with the values that it came with, but for `changes`.
    pub(crate) async fn send_form(
        &self,
        page: &Answer,
        label: &str,
        changes: &[(&str, &str)],
    ) -> Answer {
        let forms = page.body.split(r#"method="post""#).skip(1);
        let mut forms = forms.map(|rest| rest.split_once("</form>").unwrap().0);
        let form = forms.find(|form| form.contains(&format!("{label}</button>")));
        let form = form.unwrap_or_else(|| panic!("no button {label:?} in: {}", page.text()));
        let inputs = form.split("<input").skip(1).map(|rest| rest.split_once('>').unwrap().0);
        let inputs =
            inputs.filter_map(|tag| attributes(tag, "name").zip(attributes(tag, "value")).next());
        let inputs: Vec<_> = inputs.collect();
        let fields = inputs.iter().map(|(name, value)| (&**name, &**value));
        let fields: Vec<_> = fields.chain(changes.iter().copied()).collect();
        self.post(&page.resolve(&attributes(form, "action").next().unwrap()), &fields).await
    }

    pub(crate) async fn follow(&self, answer: &Answer) -> Answer {
        assert_eq!(answer.status, 303, "{}", answer.text());
        self.get(&answer.resolve(answer.header("location"))).await
    }

    /// Answers are shared for a moment, so a change can take that long to show.
    pub(crate) async fn comes_to_say(&self, path: &str, words: &str) {
        eventually(words, async || self.ask(path).await.text().contains(words)).await;
    }

    pub(crate) fn worker(&self) -> Worker {
        Worker::new(GROUP).client(self.client.clone())
    }

    /// Runs a task for each error, one at a time. Each that is not empty leaves a dead letter.
    pub(crate) async fn run(&self, errors: impl IntoIterator<Item: AsRef<str>>) -> Vec<JobHandle> {
        let tasks: Vec<_> = errors.into_iter().map(|error| task(error.as_ref())).collect();
        let handles = self.client.enqueue_all(tasks).await.unwrap();
        let act = async |Task(error), _: Context| -> JobResult {
            if error.is_empty() { Ok(()) } else { Err(JobError::permanent(error)) }
        };
        drain(self.worker().concurrency(1).register(act)).await;
        handles
    }

    /// Starts a worker that takes `jobs` tasks and never finishes them.
    pub(crate) async fn hold(&self, jobs: usize) -> JoinHandle<rillwork::Result<()>> {
        let stuck = async |_: Task, _: Context| std::future::pending::<JobResult>().await;
        let worker = self.worker().name("holder").concurrency(jobs).register(stuck);
        self.client.create_group(QUEUE, GROUP).await.unwrap();
        let running = tokio::spawn(worker.run_until(std::future::pending::<()>()));
        eventually("the jobs are held", async || self.counts().await[1] >= jobs as u64).await;
        running
    }

    /// Waiting, pending, delayed and dead.
    pub(crate) async fn counts(&self) -> [u64; 4] {
        let stats = self.client.stats(QUEUE, GROUP).await.unwrap();
        [stats.waiting(), stats.running(), stats.delayed(), stats.dead()]
    }
}

pub(crate) async fn drain(worker: Worker) {
    timeout(DEADLINE, worker.drain()).await.unwrap().unwrap();
}

pub(crate) struct Answer {
    path: String,
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Answer {
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }

    /// The words on the page, with a space for each tag.
    pub(crate) fn text(&self) -> String {
        let pieces = self.body.split('<').map(|piece| piece.split_once('>').map_or(piece, |p| p.1));
        unescape(&pieces.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" "))
    }

    /// Checks that the page has these words, in this order.
    #[track_caller]
    pub(crate) fn says(&self, all: &[&str]) -> &Self {
        let text = self.text();
        let mut rest = &*text;
        for words in all {
            let found = rest.split_once(words);
            assert!(found.is_some(), "{words:?} is missing or out of order in: {text}");
            rest = found.unwrap().1;
        }
        self
    }

    #[track_caller]
    pub(crate) fn lacks(&self, words: &str) -> &Self {
        assert!(!self.text().contains(words), "{words:?} is in: {}", self.text());
        self
    }

    /// The path that a browser would ask for.
    pub(crate) fn resolve(&self, link: &str) -> String {
        let url = Url::parse("http://localhost").unwrap().join(&self.path).unwrap();
        url.join(link).unwrap().as_str().strip_prefix("http://localhost").unwrap().to_owned()
    }

    pub(crate) fn urls(&self, attribute: &str) -> Vec<String> {
        attributes(&self.body, attribute).map(|link| self.resolve(&link)).collect()
    }

    /// Where each link with just this text leads.
    pub(crate) fn links(&self, label: &str) -> Vec<String> {
        let anchors = self.body.split("<a ").skip(1).filter_map(|rest| rest.split_once("</a>"));
        let named = anchors.filter_map(|(anchor, _)| anchor.split_once('>'));
        let named = named.filter(|(_, text)| unescape(text) == label);
        named.map(|(tag, _)| self.resolve(&attributes(tag, "href").next().unwrap())).collect()
    }

    pub(crate) fn is_live(&self) -> bool {
        self.body.contains("<main data-live")
    }

    /// The jobs that the page lists.
    pub(crate) fn jobs(&self) -> Vec<String> {
        self.urls("href").into_iter().filter(|url| url.contains("/job?")).collect()
    }
}

fn attributes<'a>(html: &'a str, name: &str) -> impl Iterator<Item = String> + use<'a> {
    let rests: Vec<_> = html.split(&format!("{name}=\"")).skip(1).collect();
    rests.into_iter().map(|rest| unescape(rest.split_once('"').unwrap().0))
}

fn unescape(html: &str) -> String {
    html.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

/// The size of each page of a list, and checks that no job is on two.
pub(crate) async fn page_sizes(site: &Site, first: &str) -> Vec<usize> {
    let (mut next, mut sizes, mut seen) = (Some(first.to_owned()), Vec::new(), Vec::new());
    while let Some(path) = next {
        let page = site.get(&path).await;
        assert!(page.jobs().iter().all(|job| !seen.contains(job)) && sizes.len() < 20);
        seen.extend(page.jobs());
        sizes.push(page.jobs().len());
        next = page.links("Next page").pop();
    }
    sizes
}
