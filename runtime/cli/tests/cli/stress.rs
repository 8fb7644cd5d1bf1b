//! Short stress runs.

use crate::folder::Folder;

#[test]
fn short_runs_find_no_violation() {
    for threads in [
        "--callers 4 --optimizers 2 --seed 1",
        "--callers 1 --optimizers 3 --seed 2",
        "--callers 2 --seed 3 --take-exits",
    ] {
        let folder = Folder::with(&[]);
        let output = folder.output(&format!("stress --seconds 2 {threads} --stats-json figures.json"));
        assert!(output.contains("commit latency: p50") && output.ends_with("no violation\n"), "{output}");
        let figures = folder.json("figures.json");
        assert_eq!(figures["violations"], 0);
        for key in ["calls", "publications", "code_bytes_freed", "commit_p99_us", "mappings"] {
            assert!(figures[key].as_f64().unwrap() > 0.0, "{key} in {figures}");
        }
    }
}

#[test]
fn bad_usage_is_refused() {
    Folder::with(&[]).assert_fails("stress --seconds 0", 2, "--seconds");
}
