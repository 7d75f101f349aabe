//! Speed on quick jobs is not bought by holding up slow ones.

use std::{
    sync::{Arc, Condvar, Mutex, mpsc},
    thread,
    time::Duration,
};

use futures_util::future::{BoxFuture, poll_immediate, try_join_all};
use rillwork::{Confirm, Context, Handler, JobHandle};
use testbed::{DEADLINE, Server, eventually, wait_until};
use tokio::{
    sync::{oneshot, watch},
    time::timeout,
};

use crate::support::{GROUP, QUEUE, Running, Seen, Task, server_and_client, worker};

/// Tasks from this number on are slow.
const SLOW: u32 = 1_000_000;

/// Slow tasks are noted, and run until the gate opens.
fn gated(started: &Seen, gate: &watch::Receiver<bool>) -> impl Handler<Task> + use<> {
    let (started, gate) = (started.clone(), gate.clone());
    move |task: Task, _: Context| {
        let (started, mut gate) = (started.clone(), gate.clone());
        async move {
            if task.0 >= SLOW {
                started.add(task.0);
                gate.wait_for(|open| *open).await?;
            }
            Ok(())
        }
    }
}

/// One single-slot worker starts first, and then three more must get a slow job each.
async fn four_slow_jobs_run_at_once(quick_jobs_first: u32) {
    let (_server, client) = server_and_client().await;
    let (started, (open, gate)) = (Seen::new(), watch::channel(false));
    client.enqueue_all((0..quick_jobs_first).chain(SLOW..SLOW + 4).map(Task)).await.unwrap();
    let single_slot =
        || Running::start(worker(&client).concurrency(1).register(gated(&started, &gate)));

    let mut workers = vec![single_slot().await];
    started.reaches(1).await;
    for _ in 0..3 {
        workers.push(single_slot().await);
    }
    started.reaches(4).await;

    let pending = client.xpending(QUEUE, GROUP).await.unwrap();
    assert_eq!(pending.consumers().count(), 4);
    assert!(started.sorted().into_iter().eq(SLOW..SLOW + 4));
    open.send_replace(true);
}

#[tokio::test]
async fn a_worker_takes_no_slow_job_that_it_has_no_slot_for() {
    four_slow_jobs_run_at_once(0).await;
}

#[tokio::test]
async fn slow_jobs_that_were_read_ahead_are_given_up() {
    four_slow_jobs_run_at_once(2000).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_handler_that_blocks_its_thread_holds_up_no_other_job() {
    let (_server, client) = server_and_client().await;
    let (done, (release, blocked)) = (Seen::new(), mpsc::sync_channel::<()>(1));
    let blocked = Arc::new(Mutex::new(blocked));
    let handler = {
        let done = done.clone();
        move |task: Task, _: Context| {
            if task.0 == SLOW {
                let _ = blocked.lock().unwrap().recv_timeout(DEADLINE * 2);
            }
            done.add(task.0);
            async { Ok(()) }
        }
    };
    client.enqueue_all((0..2000).chain([SLOW]).chain(2000..4000).map(Task)).await.unwrap();
    let running = Running::start(worker(&client).register(handler)).await;

    done.reaches(4000).await;
    // After a lull too, when the free thread has gone to sleep.
    tokio::time::sleep(Duration::from_millis(100)).await;
    client.enqueue(Task(4000)).await.unwrap();
    done.reaches(4001).await;

    assert!(done.sorted().into_iter().eq(0..=4000));
    release.send(()).unwrap();
    running.stop().await;
}

/// A barrier with a deadline, since a runtime cannot end while one of its threads waits.
struct Meeting {
    size: usize,
    arrivals: Mutex<usize>,
    arrived: Condvar,
}

impl Meeting {
    fn of(size: usize) -> Arc<Self> {
        Arc::new(Self { size, arrivals: Mutex::new(0), arrived: Condvar::new() })
    }

    /// Blocks the thread, and says whether the others came.
    fn attend(&self) -> bool {
        let mut arrivals = self.arrivals.lock().unwrap();
        *arrivals += 1;
        self.arrived.notify_all();
        let complete = arrivals.next_multiple_of(self.size);
        let waited = self.arrived.wait_timeout_while(arrivals, DEADLINE, |all| *all < complete);
        !waited.unwrap().1.timed_out()
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_finished_job_frees_its_slot_though_its_thread_is_blocked_next() {
    let ((_server, client), meeting, met) =
        (server_and_client().await, Meeting::of(2), Seen::new());
    let handler = {
        let met = met.clone();
        move |task: Task, _: Context| {
            let (meeting, met) = (Arc::clone(&meeting), met.clone());
            let attend = move || met.add(meeting.attend());
            if task.0 == 0 {
                // Work that outlasts the runner's time slice. The task then gets the same thread.
                thread::sleep(Duration::from_millis(5));
                tokio::spawn(async move { attend() });
            } else {
                attend();
            }
            async { Ok(()) }
        }
    };
    let running = Running::start(worker(&client).concurrency(1).register(handler)).await;

    client.enqueue_all([Task(0), Task(1)]).await.unwrap();

    met.reaches(2).await;
    assert_eq!(met.in_order(), [true, true]);
    running.stop().await;
}

/// Confirmed enqueues have one batch in flight, so a second caller waits for the first.
async fn confirmed_enqueues()
-> ([Server; 2], impl Fn(u32) -> BoxFuture<'static, rillwork::Result<JobHandle>>) {
    let (server, client) = server_and_client().await;
    let replica = Server::builder().replica_of(&server).start();
    replica.wait_until_synced_with(&server);
    let enqueue = move |n| client.enqueue(Task(n)).confirm(Confirm::replicas(1)).into_future();
    enqueue(0).await.unwrap();
    ([replica, server], enqueue)
}

/// The first three jobs make two batches.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_caller_that_blocks_its_thread_once_answered_holds_up_no_other_enqueue() {
    let ((_servers, enqueue), meeting) = (confirmed_enqueues().await, Meeting::of(2));
    let (three, last) = (try_join_all([1, 2, 3].map(&enqueue)), enqueue(4));

    let attended = Arc::clone(&meeting);
    let caller = tokio::spawn(async move { three.await.is_ok() && attended.attend() });
    wait_until("the caller blocks", || *meeting.arrivals.lock().unwrap() == 1);

    // As a task, so that it wakes the free thread.
    timeout(DEADLINE, tokio::spawn(last)).await.unwrap().unwrap().unwrap();
    assert!(meeting.attend() && caller.await.unwrap());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_caller_that_sent_its_own_job_and_then_blocks_holds_up_no_other_enqueue() {
    let ((_servers, enqueue), meeting) = (confirmed_enqueues().await, Meeting::of(2));

    let ((hand_over, handed_over), attended) = (oneshot::channel(), Arc::clone(&meeting));
    let caller = tokio::spawn(async move {
        let [mut own, mut waiting] = [1, 2].map(enqueue);
        assert!(poll_immediate(&mut own).await.is_none());
        assert!(poll_immediate(&mut waiting).await.is_none());
        assert!(hand_over.send(waiting).is_ok());
        own.await.is_ok() && attended.attend()
    });

    timeout(DEADLINE, handed_over.await.unwrap()).await.unwrap().unwrap();
    assert!(meeting.attend() && caller.await.unwrap());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn handlers_that_compute_run_on_several_threads_at_once() {
    let (_server, client) = server_and_client().await;
    let (met, meeting) = (Seen::new(), Meeting::of(3));
    let handler = {
        let met = met.clone();
        move |task: Task, _: Context| {
            if meeting.attend() {
                met.add(task.0);
            }
            async { Ok(()) }
        }
    };
    let running = Running::start(worker(&client).concurrency(3).register(handler)).await;

    client.enqueue_all((0..30).map(Task)).await.unwrap();

    eventually("they have met in threes", async || met.len() == 30).await;
    running.stop().await;
}
