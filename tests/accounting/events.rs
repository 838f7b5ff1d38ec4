//! `tracing` events.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use natptr::MemoryKind::Host;
use natptr::prelude::*;
use tracing_subscriber::filter::LevelFilter;

use crate::support::*;

/// A log that runs `on_write` inside the subscriber.
struct Log<F>(Mutex<Vec<u8>>, F);

impl<F: Fn()> std::io::Write for &Log<F> {
    fn write(&mut self, text: &[u8]) -> std::io::Result<usize> {
        (self.1)();
        self.0.lock().unwrap().write(text)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

/// The lines that `body` logs. It sets the subscriber of the whole process.
fn logged(on_write: impl Fn() + Send + Sync + 'static, body: impl FnOnce()) -> Vec<String> {
    let log = Arc::new(Log(Mutex::default(), on_write));
    let subscriber = tracing_subscriber::fmt().without_time().with_max_level(LevelFilter::DEBUG);
    subscriber.with_writer(Arc::clone(&log)).init();
    body();
    let text = String::from_utf8(log.0.lock().unwrap().clone()).unwrap();
    text.lines().map(|line| line.trim().to_owned()).collect()
}

#[test]
fn every_event_comes_once_and_with_no_lock_held() {
    alone(|| {
        let pointer = BytePointer::new(200).unwrap();
        let alias = pointer.clone();
        // This takes each of the library's locks and the pointer's latch, and is refused itself.
        let use_the_library = move || {
            drop((natptr::report::Report::take(), natptr::fault_count(), alias.put(0, 1)));
            natptr::deallocate_references();
            assert!(limited("subscriber", 0).reserve(Host, 1).is_err());
        };
        let lines = logged(use_the_library, || {
            let budget = limited("tenant", 100);
            let _held = hold(&budget, 90);
            assert!(pointer.move_to(&budget).is_err());
            assert!(budget.reserve_timeout(Host, 20, Duration::from_millis(1)).is_err());
            let reclaimer = budget.add_reclaimer(|_| panic!("cannot\nevict"));
            assert!(BytePointer::new_in(30, &budget).is_err());
            drop(reclaimer);
            natptr::set_max_physical_bytes(Some(1));
            assert!(BytePointer::new(40).is_err());
        });
        let tenant = "budget=\"process/tenant\" kind=host";
        let refused = format!("WARN natptr: refused {tenant} physical=false");
        let expected = [
            format!("DEBUG natptr: limit changed {tenant} limit_bytes=100 place={}", file!()),
            format!("{refused} timed_out=false requested_bytes=200 used_bytes=90 limit_bytes=100"),
            format!("{refused} timed_out=true requested_bytes=20"),
            r#"ERROR natptr: fault kind=Panicked error="a reclaimer panicked: cannot\nevict""#
                .into(),
            format!("DEBUG natptr: reclaimed {tenant} needed_bytes=20 freed_bytes=0"),
            format!("{refused} timed_out=false requested_bytes=30"),
            "DEBUG natptr: limit changed physical=true limit_bytes=1".into(),
            "WARN natptr: refused budget=\"process\" kind=host physical=true".into(),
        ];
        assert_eq!(lines.len(), expected.len(), "{lines:#?}");
        for (line, opening) in lines.iter().zip(expected) {
            assert!(line.starts_with(&opening), "{line}\n{opening}");
        }
    });
}

#[test]
fn a_subscriber_that_panics_is_a_fault() {
    alone(|| {
        let budget = limited("tenant", 0);
        logged(|| panic!("disk full"), || assert_eq!(refusal(budget.reserve(Host, 1)).limit(), 0));
        let faults = natptr::take_faults();
        assert!(matches!(&faults[..], [fault] if fault.to_string().contains("disk full")));
    });
}

#[test]
fn hostile_names_stay_within_their_field() {
    alone(|| {
        let tenants = hostile_tenants(&Budget::root());
        let lines = logged(|| {}, || tenants.iter().for_each(|(tenant, _)| tenant.set_limit(None)));
        assert_eq!(lines.len(), tenants.len());
        for (line, (tenant, _)) in lines.iter().zip(&tenants) {
            assert!(line.contains(&format!(" budget={:?} kind=host ", tenant.path())), "{line}");
        }
    });
}
