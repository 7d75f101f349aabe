//! The tables of all rules, and the rules that hold for every job. Each rule says how it was broken, if it was.

use rillwork::DeadReason;

use super::{
    Breach, Case, Cause, Story, caps, debounce, delivery, erasures, excuse::Excuses, flow, handles,
    idempotency, links, orders, outbox, pauses, rewinds, ticks,
};
use crate::{
    kinds::Queue,
    ledger::{Answer, Effect, Ending, Run},
    residue::batch_in,
    time::micros,
    workload::{PRIMARY, Role, Script, fingerprint},
};

/// Takes a job's case in one group, and its cases in all groups.
type JobRule = fn(&Case<'_>, &[Case<'_>], &Excuses<'_>) -> Option<String>;
type WholeRule = fn(&Story<'_>) -> Vec<Breach>;

pub(super) const OF_EACH_JOB: [(&str, JobRule); 14] = [
    ("lost", lost),
    ("off script", off_script),
    ("ran though refused", ran_though_refused),
    ("ran though rolled back", outbox::ran_though_rolled_back),
    ("wrong id", wrong_id),
    ("stored twice", stored_twice),
    ("early", early),
    ("innocent blamed", innocent_blamed),
    ("unexplained repeat", unexplained_repeat),
    ("wrong priority", flow::wrong_priority),
    ("step repeated", links::step_repeated),
    ("ran though cancelled", handles::ran_though_cancelled),
    ("wrongly expired", pauses::wrongly_expired),
    ("batch too large", delivery::batch_too_large),
];

/// A rule that relates jobs to each other, such as an order or a limit, belongs here.
pub(super) const OF_THE_WHOLE: [(&str, WholeRule); 37] = [
    ("left behind", left_behind),
    ("left in the outbox", outbox::left_in_the_outbox),
    ("effect not once", outbox::effect_not_once),
    ("not idempotent", idempotency::not_idempotent),
    ("never enqueued", never_enqueued),
    ("worker failed", worker_failed),
    ("key shared", flow::key_shared),
    ("out of order", flow::out_of_order),
    ("too many at once", flow::too_many_at_once),
    ("too fast", flow::too_fast),
    ("key too fast", flow::key_too_fast),
    ("too many of a tenant", flow::too_many_of_a_tenant),
    ("tenant too fast", flow::tenant_too_fast),
    ("priority passed over", flow::priority_passed_over),
    ("ran though paused", pauses::ran_though_paused),
    ("ran though expired", pauses::ran_though_expired),
    ("backlog over its cap", caps::backlog_over_cap),
    ("refused with room", caps::refused_with_room),
    ("wrong dead count", caps::wrong_dead_count),
    ("not rewound", rewinds::not_rewound),
    ("not found by its tag", erasures::not_found),
    ("not erased", erasures::not_erased),
    ("wrong debounce", debounce::wrong_debounce),
    ("ack not kept", delivery::ack_not_kept),
    ("not unique", handles::not_unique),
    ("false duplicate", handles::false_duplicate),
    ("key not freed", handles::key_not_freed),
    ("wrong outcome", handles::wrong_outcome),
    ("wrong follow-up", links::wrong_follow_up),
    ("wrong callback", links::wrong_callback),
    ("workflow never woke", orders::never_woke),
    ("wrong end of a workflow", orders::wrong_end),
    ("done twice in a workflow", orders::done_twice),
    ("wrong compensation", orders::wrong_compensation),
    ("tick fired twice", ticks::fired_twice),
    ("tick off its time", ticks::off_its_time),
    ("schedule stalled", ticks::stalled),
];

fn lost(case: &Case<'_>, all: &[Case<'_>], excuses: &Excuses<'_>) -> Option<String> {
    let is_owed = match case.enqueue.answer {
        Answer::Stored { .. } => true,
        // A run shows that it was stored, unless that was on a primary that was being replaced.
        Answer::MaybeStored | Answer::Staged => {
            all.iter().flat_map(|case| case.runs).any(|run| !excuses.met_rollback(run))
        }
        Answer::NotStored | Answer::Full | Answer::RolledBack | Answer::Duplicate { .. } => false,
    };
    let is_let_off = case.may_be_cancelled() || case.is_debounced() || excuses.is_shaken(case);
    shortfall(case).filter(|_| is_owed && !is_let_off && !excuses.was_wiped(case))
}

/// What the script calls for and has not happened.
pub(super) fn shortfall(case: &Case<'_>) -> Option<String> {
    let script = case.enqueue.part.script;
    let ended = |attempt, ending| {
        case.runs.iter().any(|run| run.attempt == attempt && run.ending() == Some(ending))
    };
    let last = script.last_attempt();
    // The cap on `Bounded` may drop a letter, so `wrong_dead_count` checks those by their number.
    let lacks_letter = case.letters.is_empty() && case.enqueue.part.queue != Queue::Bounded;
    let failures = match script.death() {
        _ if case.died_of(DeadReason::Expired) => return None,
        None if !ended(last, Ending::Succeeded) => return Some("it never succeeded".into()),
        Some(_) if lacks_letter => return Some("it never became a dead letter".into()),
        None | Some(DeadReason::Crashed) => last - 1,
        Some(_) => last,
    };
    let skipped = (1..=failures).find(|&attempt| !ended(attempt, Ending::Failed))?;
    Some(format!("attempt {skipped} never ran to its end"))
}

fn off_script(case: &Case<'_>, _: &[Case<'_>], _: &Excuses<'_>) -> Option<String> {
    let script = case.enqueue.part.script;
    if let Some(run) = case.runs.iter().find(|run| run.attempt > script.last_attempt()) {
        return Some(format!("it had an attempt {}", run.attempt));
    }
    // A false charge of crashing or of expiry has a rule of its own.
    let allowed = [script.death(), Some(DeadReason::Crashed), Some(DeadReason::Expired)]
        .map(|reason| reason.map(DeadReason::as_str));
    let letter = case.letters.iter().find(|letter| !allowed.contains(&Some(&letter.reason)))?;
    Some(format!("it became a dead letter as {}", letter.reason))
}

fn ran_though_refused(case: &Case<'_>, _: &[Case<'_>], excuses: &Excuses<'_>) -> Option<String> {
    let left_a_trace = !(case.runs.is_empty() && case.letters.is_empty());
    let was_refused = match case.enqueue.answer {
        // A duplicate may run after a loss: a server stored the job and lost it, and then the resend found its unique
        // key held by another job.
        Answer::Duplicate { .. } => !excuses.has_loss(case.enqueue.call) && !case.is_debounced(),
        answer => matches!(answer, Answer::NotStored | Answer::Full),
    };
    (was_refused && left_a_trace)
        .then(|| "it was delivered, though its enqueue said that it was surely not stored".into())
}

fn wrong_id(case: &Case<'_>, _: &[Case<'_>], _: &Excuses<'_>) -> Option<String> {
    // The ids of follow-ups, of debounced jobs and of those with an idempotency key have rules of their own.
    let has_own_rule =
        case.enqueue.answer == Answer::Staged || case.is_debounced() || case.is_idempotent();
    let id = case.id().filter(|_| !has_own_rule)?;
    case.runs.iter().any(|run| run.id != id).then(|| "it ran under another id than its own".into())
}

/// Finds a job that was stored twice. Both copies have the same id, so the second shows only as an extra dead letter,
/// or as an unexplained repeat in every group.
fn stored_twice(case: &Case<'_>, all: &[Case<'_>], excuses: &Excuses<'_>) -> Option<String> {
    if case.letters.len() > 1 && !excuses.may_be_stored_twice(case) {
        return Some(format!("it has {} dead letters", case.letters.len()));
    }
    repeated_everywhere(all, excuses)
        .then(|| "as in every group, its first attempt ran twice".into())
}

fn repeated_everywhere(all: &[Case<'_>], excuses: &Excuses<'_>) -> bool {
    all.iter().all(|case| {
        repeats(case, excuses).iter().any(|(run, cause)| run.attempt == 1 && cause.is_none())
    })
}

fn early(case: &Case<'_>, _: &[Case<'_>], _: &Excuses<'_>) -> Option<String> {
    let due = case.enqueue.call.from + micros(case.enqueue.part.script.delay()?);
    let start = case.runs.first()?.start;
    (start < due).then(|| format!("it ran {} µs before it was due", due - start))
}

fn innocent_blamed(case: &Case<'_>, _: &[Case<'_>], _: &Excuses<'_>) -> Option<String> {
    (case.died_of(DeadReason::Crashed) && case.enqueue.part.script != Script::Aborts)
        .then(|| "it became a dead letter as a crasher".into())
}

fn unexplained_repeat(case: &Case<'_>, all: &[Case<'_>], excuses: &Excuses<'_>) -> Option<String> {
    let (run, _) = repeats(case, excuses).into_iter().find(|(_, cause)| cause.is_none())?;
    let (attempt, worker) = (run.attempt, run.worker);
    (!repeated_everywhere(all, excuses))
        .then(|| format!("attempt {attempt} ran again, though no fault undid its run on w{worker}"))
}

/// The runs that another run of the same attempt has repeated, each with what undid it.
pub(super) fn repeats<'a>(case: &Case<'a>, excuses: &Excuses<'_>) -> Vec<(&'a Run, Option<Cause>)> {
    let mut repeats = Vec::new();
    if case.runs.len() < 2 {
        return repeats;
    }
    let mut runs = case.runs.to_vec();
    runs.retain(|run| run.ending() != Some(Ending::Snoozed));
    runs.sort_by_key(|run| run.attempt);
    for same in runs.chunk_by(|a, b| a.attempt == b.attempt).filter(|same| same.len() > 1) {
        // The run whose outcome counts is the last that is not stale. Each of the others needs a cause.
        let counts = same.iter().rposition(|run| !excuses.is_stale(run)).unwrap_or(same.len() - 1);
        let undone = same.iter().enumerate().filter(|&(index, _)| index != counts);
        let mut undone: Vec<_> = undone.map(|(_, &run)| (run, excuses.cause(case, run))).collect();
        rewinds::explain(&mut undone, same[counts], case, excuses);
        repeats.append(&mut undone);
    }
    repeats
}

fn left_behind(story: &Story<'_>) -> Vec<Breach> {
    let counts = story.ledger.leftovers.iter().filter(|left| left.count > 0);
    let counts = counts
        .map(|left| format!("{} {} on {} for {}", left.count, left.state, left.queue, left.group));
    let keys = story.ledger.residue.iter().filter(|key| !is_of_shaken_batch(key, story));
    of_no_job(counts.chain(keys.map(|key| format!("the key {key}"))))
}

/// Whether the Redis key may belong to a batch whose callback is shaken. A batch that has lost a job, or a job's report
/// of its end, waits for good and keeps its keys.
fn is_of_shaken_batch(key: &str, story: &Story<'_>) -> bool {
    let Some(id) = batch_in(key).map(fingerprint) else { return false };
    story.in_group(PRIMARY).any(|case| {
        matches!(case.enqueue.part.role, Role::Callback { .. })
            && case.id().is_none_or(|known| known == id)
            && story.excuses.is_shaken(case)
    })
}

fn never_enqueued(Story { ledger, .. }: &Story<'_>) -> Vec<Breach> {
    let jobs =
        ledger.runs.iter().map(|run| run.job).chain(ledger.letters.iter().map(|letter| letter.job));
    let strangers = jobs.filter(|&job| job as usize >= ledger.enqueues.len());
    of_no_job(strangers.map(|job| format!("job {job}")))
}

fn worker_failed(Story { ledger, .. }: &Story<'_>) -> Vec<Breach> {
    let is_crasher =
        |job| ledger.enqueues.get(job as usize).is_some_and(|e| e.part.script == Script::Aborts);
    let doomed: Vec<_> =
        ledger.runs.iter().filter(|run| is_crasher(run.job)).map(|run| run.worker).collect();
    let aborts = ledger.incidents.iter().filter_map(|incident| match incident.effect {
        Effect::Aborted(worker) if !doomed.contains(&worker) => {
            Some(format!("w{worker} aborted by itself"))
        }
        _ => None,
    });
    of_no_job(aborts.chain(ledger.mishaps.iter().cloned()))
}

fn of_no_job(details: impl Iterator<Item = String>) -> Vec<Breach> {
    details.map(|detail| (Vec::new(), detail)).collect()
}
