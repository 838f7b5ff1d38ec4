//! The report as a web page. `tests/service/page.py` looks at it in a browser.

use natptr::prelude::*;
use natptr::report::{Report, Snapshot};

use crate::support::*;

#[test]
fn names_stay_text_on_every_page() {
    const MARKUP: &str = "\"><script>alert(1)</script><img src=x>";
    alone(|| {
        let before = Snapshot::take();
        let tenant = limited(MARKUP, MIB);
        let _held = (hold(&tenant, MIB), hostile_tenants(&tenant.parent().unwrap()));
        assert!(BytePointer::new_in(1, &tenant).is_err());
        let report = Report::take();
        for page in [
            report.to_html(),
            report.snapshot().to_html(),
            report.snapshot().since(&before).to_html(),
        ] {
            assert!(page.contains("&quot;&gt;&lt;script&gt;alert(1)"));
            assert!(
                ["<script", "<img", "\u{1b}", "\u{202e}", "\0", "://"]
                    .iter()
                    .all(|it| !page.contains(it))
            );
        }
    });
}

#[test]
fn ten_thousand_budgets_are_all_there_and_the_notable_ones_come_first() {
    let top = Budget::root().child("many");
    let _held: Vec<_> =
        (0..10_000).map(|it| hold(&top.child(format!("tenant-{it}")), 1000 + it)).collect();
    let full = top.child("small but full");
    full.set_limit(Some(10));
    let _full = hold(&full, 10);
    let page = Snapshot::of(&top).to_html();
    let (shown, folded) = page.split_once("9,990 more").unwrap();
    assert!(shown.contains(">tenant-9999<") && shown.contains(">small but full<"));
    assert_eq!(folded.matches(">tenant-").count(), 9990);
    assert!(page.len() < 3 << 20, "{}", page.len());
}

#[test]
#[cfg(feature = "json")]
fn a_saved_report_with_impossible_contents_still_renders() {
    let budget = |id: u64| {
        format!(r#"{{"id":{id},"parent_id":{},"name":"n","path":"p","usage":[]}},"#, id.max(11) - 1)
    };
    let chain: String = (10..100_000).map(budget).collect();
    let moment = |at: u64| {
        format!(
            r#"{{"at_unix_ms":{at},"counted_bytes":61500,"limit_bytes":0,"pointer_bytes":61500,"rust_heap_bytes":1,"c_heap_bytes":1}}"#
        )
    };
    let history = format!(r#""history": [{},{}], "budgets": ["#, moment(u64::MAX), moment(0));
    let text = include_str!("fixtures/report-v1.json")
        .replace("\"budgets\": [", &(history + &chain))
        .replace("\"budget\": \"process\"", &format!("\"budget\": \"{}\"", "a/".repeat(100_000)));
    let text = ["4194304", "61500", "1700000000123"]
        .iter()
        .fold(text, |text, it| text.replace(it, &u64::MAX.to_string()));
    let page = Report::from_json(&text).unwrap().to_html();
    assert!(page.contains("9999-12-31") && page.contains("16.0 EiB") && !page.contains("NaN"));
}
