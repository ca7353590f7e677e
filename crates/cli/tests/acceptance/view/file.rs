//! `export --format html`

use serde_json::Value;

use super::{spans, steps, totals};
use crate::support::*;

/// The file's size, its data, and what the command said.
fn export(trace: &Trace, options: &[&str]) -> (usize, Value, String) {
    let run = trace.with(options).command(&["export", "--format", "html", "-o", "-"]).succeed();
    let data = run.stdout.split_once(r#"id="data">"#).unwrap().1.split_once("</script>").unwrap().0;
    (run.stdout.len(), serde_json::from_str(data).unwrap(), run.stderr)
}

#[test]
fn a_small_trace_keeps_every_event_with_its_details_and_a_name_cannot_end_the_data() {
    let folder = Folder::new();
    let (_, data, said) = export(&steps(&folder, 50, |_| "</script><!--".into()), &[]);
    assert_eq!(
        (spans(&data["picture"]).len(), data["details"].as_object().unwrap().len()),
        (150, 150)
    );
    assert!(
        data["sections"].to_string().contains("</script><!--") && !said.contains("to fit"),
        "{said}"
    );
}

#[test]
fn a_large_trace_is_reduced_to_the_stated_size_and_still_counts_every_event() {
    let folder = Folder::new();
    let trace = steps(&folder, 20_000, |_| "k".into());
    let (size, data, said) = export(&trace, &["--max-mb", "1"]);
    assert!((300_000..=1_000_000).contains(&size), "{size} bytes");
    assert_eq!(totals(&spans(&data["picture"])), [60_000, 20_000 * 49_000]);
    assert_mentions(&said, &["drawn as one"]);

    let (_, window, _) = export(&trace, &["--max-mb", "1", "--from", "1ms", "--to", "2ms"]);
    assert_eq!(spans(&window["picture"]).len(), 30);
}
