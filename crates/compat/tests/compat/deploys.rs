//! Programs are replaced and put back, while their queues stay in format 1.

use testbed::{Process, Signal, wait_until};

use crate::programs::Version::{self, Present, Released};
use crate::site::{Site, journal_of, stop};
use crate::staged::Staged;

#[tokio::test]
async fn the_two_programs_are_built_from_different_sources() {
    let site = Site::of_the_release().await;
    let versions = Version::BOTH.map(|version| site.run(version, "version", &[]).names("version"));
    assert!(versions[0].first().unwrap().ends_with("-released"), "{versions:?}");
    assert_ne!(versions[0], versions[1]);
}

#[tokio::test]
async fn jobs_survive_an_upgrade_and_a_rollback_that_kill_their_workers() {
    let site = Site::of_the_release().await;
    replace_worker(&site, "upgrade", Released, |old| site.silence(old, Signal::Kill)).await;
    replace_worker(&site, "rollback", Present, |old| site.silence(old, Signal::Kill)).await;
}

#[tokio::test]
async fn jobs_survive_a_graceful_upgrade_and_rollback() {
    let site = Site::of_the_release().await;
    replace_worker(&site, "upgrade", Released, stop).await;
    replace_worker(&site, "rollback", Present, stop).await;
}

/// Replaces a worker of version `old`: a worker of the other version joins, the two share a load, and `end` then stops
/// the old worker while it holds jobs.
async fn replace_worker(site: &Site, label: &'static str, old: Version, end: impl Fn(&Process)) {
    let (staged, old_worker) = Staged::on(site, label, old);
    let producers = Version::BOTH.map(|version| staged.trickle(version));
    let new_worker = site.start_worker(old.other());
    for worker in [&old_worker, &new_worker] {
        wait_until("each worker has run new jobs of each producer", || {
            let done = journal_of(worker).names("done");
            Version::BOTH.iter().all(|producer| {
                let mark = format!(".{label}-{producer:?}.");
                done.iter().filter(|name| name.contains(&mark)).count() >= 10
            })
        });
    }

    end(&old_worker);
    old_worker.wait();
    staged.set_free(Version::other, old.other());
    for producer in producers {
        assert!(staged.end_trickle(&producer).success(), "{}", producer.stderr());
    }
    site.finish().await;
    stop(&new_worker);

    for version in Version::BOTH {
        site.check_endings(version);
    }
    assert_eq!(site.formats(), [1; 4]);
}
