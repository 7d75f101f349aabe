//! How dead letters are grouped by their error.

use std::{error::Error, fmt};

use rillwork::{Context, JobError, JobResult};

use crate::support::{MARKUP, Site, Task, drain, task};

const DEAD: &str = "/dead?queue=task@crew";

#[tokio::test]
async fn errors_that_differ_only_in_ids_and_measurements_are_one_cause() {
    let site = Site::start().await;
    let mut random = fastrand::Rng::with_seed(7);
    let errors = (0..75).flat_map(|number| {
        let id: String = std::iter::repeat_with(|| random.alphanumeric()).take(14).collect();
        [
            format!("order ORD-{} is unpaid", 10_482 + number),
            format!("no customer cus_{id}"),
            format!("订单{}不存在", 55_002 + number),
            format!("timed out after {}ms", 40 + 200 * number),
        ]
    });
    site.run(errors.collect::<Vec<_>>()).await;

    let page = site.get(DEAD).await;
    for cause in
        ["order ORD-# is unpaid", "no customer cus_#", "订单#不存在", "timed out after #ms"]
    {
        page.says(&[&format!("75 {cause} permanent")]);
    }
}

#[tokio::test]
async fn many_causes_are_paged_and_filtered() {
    let site = Site::start().await;
    let errors = (100..220).map(|status| format!("status {status}"));
    site.run(errors.chain([MARKUP.into(), "no order 1001".into(), "no order 1002".into()])).await;
    let causes = |page: &crate::support::Answer| page.body.matches(r#"class="count""#).count();

    let (mut sizes, mut next) = (Vec::new(), Some(DEAD.to_owned()));
    while let Some(path) = next {
        let page = site.get(&path).await;
        sizes.push(causes(&page));
        next = page.links("Rarer errors").pop();
    }
    assert_eq!(sizes, [50, 50, 22]);

    for (text, found) in
        [("+STATUS+11", 10), ("no+order+1001", 1), ("%3Cscript%3E", 1), ("1001", 0)]
    {
        let page = site.get(&format!("{DEAD}&q={text}")).await;
        assert_eq!(causes(page.lacks("Purge all")), found, "{text}");
        assert!(!page.body.contains("<script>"));
    }
}

#[derive(Debug)]
struct Failed(std::io::Error);

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("cannot send")
    }
}

impl Error for Failed {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(&self.0)
    }
}

#[tokio::test]
async fn errors_with_different_sources_are_purged_apart() {
    let site = Site::start().await;
    let sources = ["no mailbox 1001", "no mailbox 1002", "the server is down"];
    site.client.enqueue_all(sources.map(task)).await.unwrap();
    let fail = async |Task(source), _: Context| -> JobResult {
        Err(JobError::permanent(Failed(std::io::Error::other(source))))
    };
    drain(site.worker().register(fail)).await;

    let page = site.get(DEAD).await;
    page.says(&[
        "2 cannot send caused by: no mailbox #",
        "1 cannot send caused by: the server is down",
    ]);
    let question = site.get(&page.links("Purge")[0]).await;
    let after = site.submit(question.says(&["Purge 2 dead letters?", "no mailbox #"])).await;
    after.says(&["Purged 2 dead letters.", "the server is down"]).lacks("mailbox");
}
