//! The job types and their handlers. Every value names the era that made it, which shows what has run again.

use std::{future::pending, time::Duration};

use rillwork::{Context, Job, JobError, JobResult};
use serde::{Deserialize, Serialize};

use crate::{stored::jobs::AGES, support::Seen};

pub(super) const FLOWS: &str = "flow";
pub(super) const PARTS: &str = "part";
pub(super) const SECOND: Duration = Duration::from_secs(1);

/// Before the dump, or after it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Era {
    Before,
    After,
}

/// A workflow, whose name says what it does.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "flow", output = String)]
pub(super) struct Flow(pub(super) String);

/// A job that does what the first word of its name says.
#[derive(Debug, Serialize, Deserialize, Job)]
#[job(kind = "part", output = String)]
pub(super) struct Part(pub(super) String);

pub(super) fn part(name: &str) -> Part {
    Part(name.into())
}

/// Notes the names of the jobs that succeed.
pub(super) async fn act(
    name: String,
    ctx: Context,
    era: Era,
    ran: Seen<String>,
) -> JobResult<String> {
    let word = name.split(' ').next().unwrap();
    match (word, era) {
        ("slow", Era::Before) => return Err(JobError::snooze(AGES)),
        ("dead", Era::Before) => return Err(JobError::permanent("no").with_traceback("line 1")),
        ("hanging", Era::Before) => {
            ctx.progress(50).await?;
            pending::<()>().await;
        }
        ("listening", _) => ctx.signal::<()>("go").await?,
        _ => {}
    }
    tracing::info!("ran {name}");
    let output = format!("{name} {era:?}");
    ran.add(name);
    Ok(output)
}

/// Its output starts with the era in which its first step ran.
pub(super) async fn flow(Flow(name): Flow, ctx: Context, era: Era) -> JobResult<String> {
    let begun = ctx.step("begin", async move { Ok(era) }).await?;
    let rest = match name.as_str() {
        "sleeping" | "napping" | "signalled" | "replayed" | "compensated" | "finished" => {
            without_children(&name, &ctx, era).await?
        }
        _ => with_children(&name, &ctx).await?,
    };
    Ok(format!("{begun:?}: {rest}"))
}

async fn without_children(name: &str, ctx: &Context, era: Era) -> JobResult<String> {
    match name {
        "sleeping" => {
            ctx.on_abort("undo", part("undo sleeping")).await?;
            ctx.sleep("long", AGES).await?;
        }
        "napping" => ctx.sleep("nap", 5 * SECOND).await?,
        "signalled" => {
            // Too large for the journal.
            let large = ctx.step("large", async move { Ok(vec![era; 700]) }).await?;
            let missed = ctx.signal::<String>("shipped").timeout(Duration::ZERO).await?;
            let first = ctx.signal::<String>("paid").await?;
            let shipped = ctx.signal::<String>("shipped").timeout(AGES).await?;
            let second = ctx.signal::<String>("paid").await?;
            return Ok(format!("{:?} {missed:?} {first} {shipped:?} {second}", large[699]));
        }
        "replayed" => {
            let word = ctx.signal::<String>("go").await?;
            return if era == Era::Before { Err(JobError::permanent("no")) } else { Ok(word) };
        }
        "compensated" => {
            ctx.on_abort("undo", part("undo compensated")).await?;
            return Err(JobError::permanent("no"));
        }
        _ => {}
    }
    Ok("ended".into())
}

async fn with_children(name: &str, ctx: &Context) -> JobResult<String> {
    Ok(match name {
        "calling" => {
            let one = ctx.call("one", part("done one")).await?;
            let two = ctx.call("two", part("slow two")).await?;
            format!("{one}, {two}")
        }
        "fanning" => {
            let parts = ["done a", "dead b", "erased c", "slow d"].map(part);
            let outcomes = ctx.call_all("all", parts).outcomes().await?;
            let words: Vec<_> = outcomes.iter().map(|it| it.as_deref().unwrap_or("none")).collect();
            words.join(", ")
        }
        "racing" => {
            let loser = ctx.call("loser", part("slow loser"));
            let won = ctx.race("won", loser, ctx.signal::<String>("stop")).await?;
            let open = ctx.race("open", ctx.signal::<String>("go"), ctx.sleep("limit", AGES));
            let open = open.await?;
            format!("{won:?} {open:?}")
        }
        "outrun" => {
            let quick = ctx.call("quick", part("done quick"));
            let won = ctx.race("won", ctx.signal::<String>("go"), quick).await?;
            format!("{won:?} {}", ctx.signal::<String>("go").await?)
        }
        "bereft" => {
            let lost = ctx.call("child", part("slow lost")).await.unwrap_err();
            format!("{} {}", lost.to_string().contains("lost"), ctx.signal::<String>("go").await?)
        }
        "spawning" => {
            ctx.spawn("audit", part("slow spawned")).await?;
            ctx.signal::<String>("go").await?
        }
        "outer" => ctx.call("inner", Flow("inner".into())).await.unwrap_or_else(|_| "none".into()),
        "inner" => {
            ctx.on_abort("undo", part("undo inner")).await?;
            ctx.call("child", part("hanging child")).await?
        }
        "sealed" => {
            ctx.progress(50).await?;
            let child = ctx.call("child", part("done sealed")).await?;
            let paid = ctx.signal::<String>("paid").await?;
            ctx.signal::<()>("go").await?;
            format!("{child}, {paid}")
        }
        "staging" => {
            ctx.follow_up_all(["staged a", "staged b"].map(part)).then(part("callback")).await?;
            "ended".into()
        }
        // The name of its only child.
        _ => ctx.call("child", part(name)).await?,
    })
}
