//! The governor, under a physical limit that the test sets.

use std::future::pending;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};

use natptr::prelude::*;
use natptr::report::Report;
use natptr::{ErrorKind, Governor};

use crate::process::alone_with;
use crate::support::*;

const NO_OVERFLOW: &[(&str, &str)] = &[("NATPTR_MAX_OVERFLOW_BYTES", "0")];

/// All but the reports of peaks.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|it| it.unwrap().path()).collect();
    files.retain(|path| !path.to_string_lossy().contains(".peak."));
    files.sort();
    files
}

fn newest_report(folder: &Path) -> Report {
    let newest = files_in(folder).into_iter().rfind(|it| it.extension().unwrap() == "json");
    Report::from_json(&std::fs::read_to_string(newest.unwrap()).unwrap()).unwrap()
}

#[test]
fn the_largest_tenant_alone_is_stopped_in_time_and_the_saved_report_names_it() {
    alone_with(NO_OVERFLOW, || {
        let [greedy, modest] = ["greedy", "modest"].map(|it| Budget::root().get_or_create(it));
        let (_governor, folder) = govern(200 * MIB);
        let (_cache, held) =
            (inside(&modest, || written(20 * MIB)), inside(&greedy, || written(170 * MIB)));
        wait_until(|| greedy.check().is_err());
        let error = greedy.child("request").check().unwrap_err();
        assert_eq!(error.refusal().unwrap().offender(), Some("process/greedy"));
        assert!(error.refusal().unwrap().used_bytes() < natptr::max_physical_bytes().unwrap());
        assert!(BytePointer::new_in(2 << 20, &greedy).is_err());
        assert!(modest.check().is_ok() && BytePointer::new_in(2 << 20, &modest).is_ok());
        #[cfg(all(target_os = "linux", target_env = "gnu", not(target_feature = "crt-static")))]
        wait_until(|| {
            inside(&greedy, || {
                natptr::heap::with_fallible_malloc(|| natptr::malloc(1 << 20))
                    .map(|it| natptr::free(&it))
            })
            .is_err()
        });
        let saved = newest_report(&folder);
        assert_eq!(saved.snapshot().call_sites()[0].budget(), "process/greedy");
        assert_eq!(saved.offenders().collect::<Vec<_>>(), ["process/greedy"]);

        drop(held);
        assert!(greedy.check().is_ok() && BytePointer::new_in(50 << 20, &greedy).is_ok());
    });
}

#[test]
#[cfg_attr(
    not(all(target_os = "linux", target_env = "gnu")),
    ignore = "needs glibc, whose allocator keeps free pages"
)]
fn free_pages_go_back_and_then_the_largest_cache_gives_with_nobody_allocating() {
    alone_with(NO_OVERFLOW, || {
        let cache = |name, pieces| {
            let budget = Budget::root().child(name);
            let held = Arc::new(Mutex::new(inside(&budget, || vec![written(4 * MIB); pieces])));
            let evicted = Arc::clone(&held);
            (
                held,
                budget.add_reclaimer(move |_| evicted.lock().unwrap().pop().map_or(0, |_| 4 * MIB)),
            )
        };
        let base = natptr::physical_bytes().unwrap();
        let mut holes: Vec<_> = (0..3200).map(|_| written(50 << 10)).collect();
        holes.drain(..3199);
        assert!(natptr::physical_bytes().unwrap() > base + 150 * MIB);
        let (_governor, folder) = govern(40 * MIB);
        wait_until(|| natptr::physical_bytes().unwrap() < base + 10 * MIB);
        assert!(files_in(&folder).is_empty());

        let ((small, _first), (large, _second)) = (cache("small", 5), cache("large", 30));
        let _of_nobody = written(40 * MIB);
        wait_until(|| large.lock().unwrap().len() < 30);
        assert_eq!(small.lock().unwrap().len(), 5);
        assert_eq!(newest_report(&folder).snapshot().call_sites()[0].budget(), "process/large");
    });
}

#[test]
fn the_folder_stays_bounded_and_keeps_what_is_not_a_report() {
    alone_with(NO_OVERFLOW, || {
        let long = |number| Budget::root().child(format!("{number}{}", "\"".repeat(1000)));
        let _many: Vec<_> = (0..10_000).map(|it| long(it).reserve(MemoryKind::Host, 1)).collect();
        let greedy = Budget::root().child("greedy");
        let (governor, folder) = govern(200 * MIB);
        (10..30)
            .for_each(|it| std::fs::write(folder.join(format!("natptr-{it}-1.json")), "").unwrap());
        std::fs::write(folder.join("natptr-0-notes.json"), "").unwrap();
        let _held = inside(&greedy, || written(195 * MIB));
        let is_new = |file: &PathBuf| {
            file.extension().unwrap() == "json" && file.metadata().is_ok_and(|it| it.len() > 0)
        };
        wait_until(|| files_in(&folder).iter().any(is_new));
        drop(governor);

        let files = files_in(&folder);
        assert!(files.len() == 9 && files[0].ends_with("natptr-0-notes.json"), "{files:?}");
        let largest = files.iter().max_by_key(|it| it.metadata().unwrap().len()).unwrap();
        let text = std::fs::read_to_string(largest).unwrap();
        assert!(text.len() <= 2 << 20 && text.contains("process/greedy"));
        let saved = Report::from_json(&text).unwrap().snapshot().clone();
        assert_eq!(saved.budgets().len() as u64 + saved.omitted_budgets(), 10_002);
        assert_eq!(saved.usage(MemoryKind::Host).count(), 10_000);
    });
}

#[test]
fn history_reaches_the_report_and_a_forked_child_can_drop_its_copy() {
    alone(|| {
        let (governor, _) = govern(200 * MIB);
        wait_until(|| Report::take().to_json().matches("\"at_unix_ms\"").count() >= 2);
        let mut governor = Some(governor);
        let mut stop = || BytePointer::new(1 << 20).map(|_| drop(governor.take()));
        #[cfg(unix)]
        crate::process::in_forked_child(&mut stop);
        stop().unwrap();
    });
}

#[test]
fn a_waiting_task_is_stopped_while_a_reclaimer_keeps_the_steward_busy() {
    alone(|| {
        let (_governor, _) = govern(100 * MIB);
        let (has_begun, (_never, release)) = (Arc::new(AtomicBool::new(false)), channel::<()>());
        let (begun, release) = (Arc::clone(&has_begun), Mutex::new(release));
        let stuck = Budget::root().add_reclaimer(move |_| {
            if std::thread::current().name() == Some("natptr-steward") {
                begun.store(true, Relaxed);
                _ = release.lock().unwrap().recv();
            }
            0
        });
        let _of_nobody: Vec<_> = (0..92).map(|_| written(MIB)).collect();
        wait_until(|| has_begun.load(Relaxed));

        let (budget, runtime) = (limited(&Budget::root(), MIB), runtime());
        let (has_waited, waits) = channel();
        let task = runtime.spawn(
            async move { has_waited.send(()).map(|()| pending::<()>()).unwrap().await }
                .in_budget(&budget),
        );
        waits.recv().unwrap();
        std::thread::sleep(std::time::Duration::from_millis(50));
        let _overdraft = inside(&budget, || bytes(2 * MIB));
        assert_eq!(runtime.block_on(task).unwrap().unwrap_err().kind(), ErrorKind::LimitExceeded);
        drop(stuck);
    });
}

#[test]
fn a_tenant_within_its_limit_does_not_pay_for_the_memory_of_nobody() {
    alone_with(NO_OVERFLOW, || {
        let [entitled, unlimited] =
            ["entitled", "unlimited"].map(|it| Budget::root().get_or_create(it));
        entitled.set_limit(Some(64 * MIB));
        let (_governor, folder) = govern(200 * MIB);
        let _held =
            (inside(&entitled, || written(60 * MIB)), inside(&unlimited, || written(40 * MIB)));
        let _of_nobody = written(110 * MIB);
        wait_until(|| !files_in(&folder).is_empty());
        assert!(entitled.check().is_ok() && unlimited.check().is_ok());
        assert_eq!(Report::take().offenders().count(), 0);
    });
}

#[test]
#[cfg(target_os = "linux")]
fn spare_capacity_counts_before_it_is_filled() {
    alone_with(NO_OVERFLOW, || {
        let (greedy, _governor) = (Budget::root().get_or_create("greedy"), govern(100 * MIB));
        let _unwritten = inside(&greedy, || [(); 2].map(|()| Vec::<u8>::with_capacity(60 << 20)));
        assert_eq!(
            greedy.check().unwrap_err().refusal().unwrap().offender(),
            Some("process/greedy")
        );
    });
}

#[test]
fn a_folder_that_cannot_be_written_is_an_error_at_the_start() {
    let error = Governor::start(std::env::current_exe().unwrap().join("reports")).unwrap_err();
    assert!(error.kind() == ErrorKind::Os && error.to_string().contains("reports\": "), "{error}");
    assert!(std::error::Error::source(&error).is_some_and(|it| it.is::<std::io::Error>()));
}
